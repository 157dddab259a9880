nodes:
  orders: {kind: table, title: Orders, schema: teahouse, table: orders, at: [0, 0]}
  menu: {kind: table, title: Menu, schema: teahouse, table: menu, at: [0, 90]}
  priced: {kind: join, title: With prices, inputs: [orders, menu], keys: [{left: tea_id, right: tea_id}], at: [230, 45]}
  paid: {kind: derive, title: Amount paid, inputs: [priced], columns: [{name: paid, expression: cups * price}], at: [460, 45]}
  totals: {kind: aggregate, title: By city and tea, inputs: [paid], groups: [city, tea], columns: [{column: paid, name: revenue}], at: [0, 210]}
  best: {kind: deduplicate, title: Best in each city, inputs: [totals], keys: [city], order: [{column: revenue, direction: desc}], at: [230, 210]}
  out: {kind: target, title: Favourites, inputs: [best], schema: teahouse, table: favourites, create: true, at: [460, 210]}
