use shop;

-- A changed customer's old version ends the day before. One that began today is a rerun's, and is replaced.
with versions as (
    select id, name, tier, first_day from dim_customers where dt = '9999-12-31' and first_day < '${day}'
    union all
    select id, name, tier, first_day from dim_customers where dt = date_sub('${day}', 1)
    union all
    select id, name, tier, '${day}'
    from (select *, row_number() over (partition by id order by changed desc) as recency
          from ods_customers where dt = '${day}') changes
    where recency = 1
)
insert overwrite table dim_customers partition (dt)
select id, name, tier, first_day, last_day, last_day
from (select *, nvl(date_sub(lead(first_day) over (partition by id order by first_day), 1), '9999-12-31') as last_day
      from versions) dated;
