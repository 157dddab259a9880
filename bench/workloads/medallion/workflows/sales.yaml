tasks:
  orders: {worksheet: orders}
  customers: {worksheet: customers}
  joined: {worksheet: joined, needs: [orders, customers]}
  charts: {dashboard: sales, needs: [joined]}
