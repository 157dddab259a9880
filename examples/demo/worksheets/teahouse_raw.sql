-- Generates a year of a teahouse chain's raw data, with the faults of real exports:
-- repeated rows, missing keys, amounts as text, and names padded with spaces.
create database if not exists teahouse comment 'The demo';
use teahouse;

create or replace table raw_menu as
select * from values
    (0, ' 茉莉花茶', 'scented', '18.00'), (1, '龙井 ', 'green', '28.00'), (2, '碧螺春', 'green', '26.00'),
    (3, '铁观音', 'oolong', '24.00'), (4, '大红袍', 'oolong', '38.00'), (5, '普洱', 'dark', '30.00'),
    (6, '正山小种', 'black', '22.00'), (6, '正山小种', 'black', '22.00')
    as menu (tea_id, tea, family, price);

create or replace table raw_orders as
with numbered as (
    -- Each order from 190,000 on repeats an earlier one.
    select id % 190000 as n from range(200000)
)
select if(n % 997 = 0, null, n) as order_id,
       date_add('2024-01-01', cast(sqrt(n / 190000) * 364 as int)) as day,
       array('上海', '杭州', '成都', '上海', '北京', '广州', '上海', '杭州')[crc32(n) % 8] as city,
       cast(least(crc32(n + 1) % 7, crc32(n + 3) % 11) as int) as tea_id,
       cast(1 + crc32(n + 2) % 4 as string) as cups
from numbered;
