charts:
- {worksheet: large, type: number, value: sum(amount)}
