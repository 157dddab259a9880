charts:
  - {worksheet: buyers, type: pie, axis: progress, value: count(*)}
  - {worksheet: buyers, type: bar, axis: c_name, value: max(o_totalprice)}
  - {worksheet: buyers, type: bar, axis: o_clerk, value: sum(o_totalprice)}
  - {worksheet: buyers, type: pie, axis: c_nationkey, value: count(distinct c_custkey)}
  - {worksheet: buyers, type: line, axis: o_orderdate, value: count(*)}
