-- Serves how a payment compares with its city's recent ones.
use teahouse;

create table if not exists payments (city string, tea string, amount double, paid_at timestamp,
    index (key=city, ts=paid_at));

insert overwrite table payments
select city, tea, amount, from_unixtime(unix_timestamp() - order_id * 60)
from sales where order_id < 5000;

insert overwrite online table payments select * from payments;

deploy if not exists city_pace
select city,
       count(*) over last_hour as payments_in_hour,
       sum(amount) over last_day as revenue_in_day,
       amount / avg(amount) over last_day as times_usual,
       distinct_count(tea) over last_hour as teas_in_hour
from payments
window last_hour as (partition by city order by paid_at rows_range between 1h preceding and current row),
       last_day as (partition by city order by paid_at rows_range between 1d preceding and current row);
