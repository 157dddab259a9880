use shop;

insert overwrite table dws_customer_day partition (dt = '${day}')
select customer_id, count(distinct order_id), sum(amount) from dwd_order_lines where dt = '${day}' group by customer_id;
