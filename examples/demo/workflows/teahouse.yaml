tasks:
  raw: {worksheet: teahouse_raw}
  clean_orders: {worksheet: teahouse_clean_orders, needs: [raw]}
  clean_menu: {worksheet: teahouse_clean_menu, needs: [raw]}
  join: {worksheet: teahouse_join, needs: [clean_orders, clean_menu]}
  dashboard: {dashboard: teahouse, needs: [join]}
  cities: {notebook: teahouse_cities, needs: [join]}
  features: {worksheet: teahouse_features, needs: [join]}
  favourites: {flow: teahouse_favourites, needs: [clean_orders, clean_menu]}
triggers:
  - {cron: "0 2 * * *", timezone: Asia/Shanghai}
