cells:
  - markdown: |
      # What does each city drink?
      The first query has a name, so the cells after it read it like a table.
  - name: by_city
    sql: |-
      select city, family, sum(cups) as cups, sum(amount) as revenue
      from teahouse.sales
      group by city, family
  - source: by_city
    chart: {type: bar, axis: city, series: family, value: sum(revenue)}
  - sql: |-
      select city, round(sum(revenue) / sum(cups), 2) as price_of_a_cup
      from by_city
      group by city
      order by 2 desc
