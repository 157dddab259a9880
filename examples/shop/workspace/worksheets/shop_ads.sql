use shop;

insert overwrite table ads_sales_by_tier
select * from ads_sales_by_tier where dt <> '${day}'
union all
select '${day}', recent_days, tier, count(distinct customer_id), sum(orders), sum(amount)
from dws_customer_day sales
join dim_customers customer on customer.id = sales.customer_id and sales.dt between first_day and last_day
lateral view explode(array(1, 7)) spans as recent_days
where sales.dt between date_sub('${day}', recent_days - 1) and '${day}'
group by recent_days, tier;
