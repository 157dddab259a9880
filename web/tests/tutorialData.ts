import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const WORKSHEETS = {
  bronze_orders: `use workflow_demo;
drop view if exists orders_silver;
create materialized view orders_silver as
select distinct o_orderkey, o_custkey, o_totalprice, o_orderdate, upper(o_orderstatus) as o_orderstatus
from orders_bronze where o_orderkey is not null;`,
  bronze_customers: `use workflow_demo;
create or replace materialized view customers_silver as
select c_custkey, max(c_mktsegment) as c_mktsegment from customers_bronze where c_custkey > 0 group by c_custkey;`,
  silver_customer_order: `use workflow_demo;
create or replace table customer_join_order as
select * from orders_silver right join customers_silver on o_custkey = c_custkey;`,
  gold_analysis: "select * from workflow_demo.customer_join_order where o_orderkey > 0;",
};

/** Files with repeated rows and missing keys, and the numbers that should come of them. */
function generated() {
  const segments = ["家居", "汽车", "机械"];
  const customers = Array.from({ length: 90 }, (_, at) => [at + 1, segments[at % 3]]);
  const orders = Array.from({ length: 600 }, (_, at) => {
    const day = new Date(Date.UTC(2025, 0, 1 + ((at * 7) % 120))).toISOString().slice(0, 10);
    return [
      at + 1,
      1 + ((at * 31) % 70),
      ["open", "done", "done", "held"][at % 4],
      10.25 + ((at * 53) % 400),
      day,
    ] as const;
  });
  const grouped = (key, amount) => {
    const sums = new Map();
    for (const order of orders) sums.set(key(order), (sums.get(key(order)) ?? 0) + amount(order));
    return [...sums].sort(([left], [right]) => (left < right ? -1 : 1));
  };
  const [one, price, customer] = [() => 1, (order) => order[3], (order) => order[1]];
  const csv = (header, rows) => [header, ...rows, ...rows.slice(0, 9), ["", ...rows[0].slice(1)]].join("\n") + "\n";
  return {
    orders: csv("o_orderkey,o_custkey,o_orderstatus,o_totalprice,o_orderdate", orders),
    customers: csv("c_custkey,c_mktsegment", customers),
    worksheets: WORKSHEETS,
    joined_rows: orders.length + customers.length - 70,
    charts: [
      grouped((order) => order[2].toUpperCase(), one),
      grouped(customer, one),
      grouped(customer, price),
      grouped((order) => segments[(order[1] - 1) % 3], price),
      grouped((order) => order[4], price),
    ],
  };
}

/** From the folder that `LAKEMILL_TUTORIAL` names, if it does. */
export function tutorialData(): ReturnType<typeof generated> {
  const folder = process.env.LAKEMILL_TUTORIAL;
  if (!folder) return generated();
  const read = (name: string) => readFileSync(join(folder, name), "utf8");
  const sheets = readdirSync(join(folder, "workspace/worksheets")).map((file) => [
    file.replace(".sql", ""),
    read(`workspace/worksheets/${file}`),
  ]);
  return {
    orders: read("orders.csv"),
    customers: read("customers.csv"),
    worksheets: Object.fromEntries(sheets),
    ...JSON.parse(read("expected.json")),
  };
}
