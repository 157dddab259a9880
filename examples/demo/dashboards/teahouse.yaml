charts:
  - {title: Orders, worksheet: teahouse_sales, type: number, value: count(*)}
  - {title: Revenue by city, worksheet: teahouse_sales, type: pie, axis: city, value: sum(amount)}
  - {title: Cups by tea, worksheet: teahouse_sales, type: bar, axis: tea, value: sum(cups)}
  - {title: Revenue by month, worksheet: teahouse_sales, type: line, axis: month, value: sum(amount)}
