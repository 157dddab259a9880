#!/bin/bash
# Declares the tables. Their files stay if it runs again.
set -e

hive -S -e "
create database if not exists shop;
use shop;

create external table if not exists ods_events (line string)
partitioned by (dt string) location '/shop/ods/events';

create external table if not exists ods_customers (id bigint, name string, tier string, changed timestamp)
partitioned by (dt string)
row format serde 'org.apache.hadoop.hive.serde2.JsonSerDe' location '/shop/ods/customers';

create external table if not exists dim_customers (
    id bigint, name string comment '姓名', tier string comment '会员等级', first_day string, last_day string
) comment 'Partition 9999-12-31 holds the current versions; any other, those that ended on its day'
partitioned by (dt string) stored as orc location '/shop/dim/customers';

create external table if not exists dwd_order_lines (
    order_id string, customer_id bigint, article string, amount decimal(16, 2), ordered string
) partitioned by (dt string) stored as orc location '/shop/dwd/order_lines';

create table if not exists dws_customer_day (customer_id bigint, orders bigint, amount decimal(16, 2))
partitioned by (dt string);

create external table if not exists ads_sales_by_tier (
    dt string, recent_days int, tier string, buyers bigint, orders bigint, amount decimal(16, 2)
) row format delimited fields terminated by '\t' location '/shop/ads/sales_by_tier';
"
