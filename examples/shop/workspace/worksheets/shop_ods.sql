use shop;

alter table ods_events add if not exists partition (dt = '${day}') location '/landing/${dt}/events';
alter table ods_customers add if not exists partition (dt = '${day}') location '/landing/${dt}/customers';
