#!/bin/bash
# Loads one day and prints its report: night.sh YYYY-MM-DD
set -e
day=${1:?usage: night.sh YYYY-MM-DD}
here=$(dirname "$0")

"$here/land.sh" "$day"
for layer in ods dim dwd dws ads; do
    hive -S --hivevar "day=$day" --hivevar "dt=${day//-/}" -f "$here/workspace/worksheets/shop_$layer.sql"
done
hive -S -e "select * from shop.ads_sales_by_tier where dt = '$day' order by recent_days, tier"
