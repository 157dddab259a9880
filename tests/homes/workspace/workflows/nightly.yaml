tasks:
  build: {worksheet: build}
  charts: {dashboard: sales, needs: [build]}
