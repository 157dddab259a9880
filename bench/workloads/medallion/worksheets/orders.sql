create or replace materialized view workflow_demo.clean_orders as
select *, case when o_orderstatus = 'F' then 'shipped' else 'in progress' end as progress
from (select distinct * from workflow_demo.orders_bronze where o_orderkey is not null) once;
