create or replace materialized view teahouse.orders as
select distinct order_id, day, city, tea_id, cast(cups as int) as cups
from teahouse.raw_orders
where order_id is not null;
