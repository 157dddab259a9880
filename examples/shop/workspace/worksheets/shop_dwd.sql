use shop;

insert overwrite table dwd_order_lines partition (dt = '${day}')
select get_json_object(line, '$.order.id'),
       get_json_object(line, '$.customer'),
       get_json_object(item, '$.article'),
       get_json_object(item, '$.count') * cast(get_json_object(item, '$.price') as decimal(16, 2)),
       date_format(from_utc_timestamp(cast(get_json_object(line, '$.ts') as bigint), 'GMT+8'), 'yyyy-MM-dd HH:mm:ss')
from ods_events lateral view explode_json_array(get_json_object(line, '$.order.items')) items as item
where dt = '${day}';
