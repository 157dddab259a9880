create or replace materialized view teahouse.menu as
select distinct tea_id, trim(tea) as tea, family, cast(price as decimal(8, 2)) as price
from teahouse.raw_menu;
