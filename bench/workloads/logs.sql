-- The paths of each JSON line become columns; then each article's day is summed up by platform.
insert overwrite table dwd.events partition (dt = '20240518')
select * from (
    select bigint(get_json_object(log, '$.uid')) as uid,
           get_json_object(log, '$.device.platform') as platform,
           get_json_object(log, '$.device.brand') as brand,
           get_json_object(log, '$.device.ver') as ver,
           int(get_json_object(log, '$.act')) as act,
           bigint(get_json_object(log, '$.goods.id')) as goods_id,
           get_json_object(log, '$.goods.price') as price,
           date_format(timestamp_millis(get_json_object(log, '$.ts')), 'yyyy-MM-dd HH:mm:ss') as happened
    from ods.events
    where dt = '20240518'
) parsed
where uid is not null;

from dwd.events
insert overwrite table dws.goods_day partition (dt = '20240518')
select goods_id, platform, count(1), count(distinct uid), sum(case act when 2 then price else 0 end)
where dt = '20240518'
group by 1, 2;
