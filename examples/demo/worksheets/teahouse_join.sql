-- The task is one transaction, so nobody meets the gap between these two statements.
drop table if exists teahouse.sales;
create table teahouse.sales as
select order_id, day, city, tea, family, cups, cups * price as amount
from teahouse.orders join teahouse.menu using (tea_id);
