#!/bin/bash
# Loads one day and prints its report: night.sh YYYY-MM-DD
set -e
day=${1:?usage: night.sh YYYY-MM-DD}

for source in events customers; do
    hadoop fs -mkdir -p "/landing/$source/$day"
    hadoop fs -put -f "$(dirname "$0")/data/$day/$source.json" "/landing/$source/$day"
    hive -S -e "load data inpath '/landing/$source/$day' overwrite into table shop.ods_$source partition (dt = '$day')"
done

hive -S --database shop -e "
-- A changed customer's old version ends the day before. One that began today is a rerun's, and is replaced.
with versions as (
    select id, name, tier, first_day from dim_customers where dt = '9999-12-31' and first_day < '$day'
    union all
    select id, name, tier, first_day from dim_customers where dt = date_sub('$day', 1)
    union all
    select id, name, tier, '$day'
    from (select *, row_number() over (partition by id order by changed desc) as recency
          from ods_customers where dt = '$day') changes
    where recency = 1
)
insert overwrite table dim_customers partition (dt)
select id, name, tier, first_day, last_day, last_day
from (select *, nvl(date_sub(lead(first_day) over (partition by id order by first_day), 1), '9999-12-31') as last_day
      from versions) dated;

insert overwrite table dwd_order_lines partition (dt = '$day')
select get_json_object(line, '$.order.id'),
       get_json_object(line, '$.customer'),
       get_json_object(item, '$.article'),
       get_json_object(item, '$.count') * cast(get_json_object(item, '$.price') as decimal(16, 2)),
       date_format(from_utc_timestamp(cast(get_json_object(line, '$.ts') as bigint), 'GMT+8'), 'yyyy-MM-dd HH:mm:ss')
from ods_events lateral view explode_json_array(get_json_object(line, '$.order.items')) items as item
where dt = '$day';

insert overwrite table dws_customer_day partition (dt = '$day')
select customer_id, count(distinct order_id), sum(amount) from dwd_order_lines where dt = '$day' group by customer_id;

insert overwrite table ads_sales_by_tier
select * from ads_sales_by_tier where dt <> '$day'
union all
select '$day', recent_days, tier, count(distinct customer_id), sum(orders), sum(amount)
from dws_customer_day sales
join dim_customers customer on customer.id = sales.customer_id and sales.dt between first_day and last_day
lateral view explode(array(1, 7)) spans as recent_days
where sales.dt between date_sub('$day', recent_days - 1) and '$day'
group by recent_days, tier;

select * from ads_sales_by_tier where dt = '$day' order by recent_days, tier;
"
