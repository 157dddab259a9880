filters: [day, city]
charts:
  - {title: Orders, worksheet: teahouse_sales, type: number, value: count(*), at: [0, 0, 3, 3]}
  - {title: Revenue, worksheet: teahouse_sales, type: number, value: sum(amount), at: [0, 3, 3, 4]}
  - {title: Weekly revenue, worksheet: teahouse_sales, type: line, axis: day, bucket: week, series: family, value: sum(amount), at: [3, 0, 9, 7]}
  - {title: Revenue by city, worksheet: teahouse_sales, type: pie, axis: city, value: sum(amount), at: [0, 7, 5, 7]}
  - {title: Cups by tea, worksheet: teahouse_sales, type: bar, axis: tea, value: sum(cups), at: [5, 7, 7, 7]}
