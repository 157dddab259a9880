# Half an hour after midnight, loads the day before.
triggers:
  - {cron: "30 0 * * *", timezone: Asia/Shanghai, missed: all}
dates:
  dt: {shift: -1 day, format: yyyyMMdd}
  day: {shift: -1 day, format: yyyy-MM-dd}
tasks:
  ods: {worksheet: shop_ods}
  arrived:
    needs: [ods]
    retries: 6
    retry_delay_seconds: 600
    checks:
      - {table: shop.ods_events, where: "dt = '${day}'", min_rows: 1}
  dim: {worksheet: shop_dim, needs: [arrived]}
  dwd: {worksheet: shop_dwd, needs: [arrived]}
  sound:
    needs: [dim, dwd]
    checks:
      - {table: shop.dim_customers, where: "dt = '9999-12-31'", unique: [id]}
      - {table: shop.dwd_order_lines, where: "dt = '${day}'", not_null: [customer_id], holds: [amount >= 0]}
  dws: {worksheet: shop_dws, needs: [sound]}
  ads: {worksheet: shop_ads, needs: [dws]}
