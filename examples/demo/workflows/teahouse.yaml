tasks:
  raw: {worksheet: teahouse_raw}
  clean_orders: {worksheet: teahouse_clean_orders, needs: [raw]}
  clean_menu: {worksheet: teahouse_clean_menu, needs: [raw]}
  join: {worksheet: teahouse_join, needs: [clean_orders, clean_menu]}
  dashboard: {dashboard: teahouse, needs: [join]}
