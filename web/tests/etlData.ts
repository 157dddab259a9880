import { readFileSync } from "node:fs";
import { join } from "node:path";

/** Sales that lack some products' names, suppliers and customers, with the rows that should come of them. */
function generated() {
  const sales = Array.from({ length: 60 }, (_, at) => ({
    订单编号: 500 + ((at * 7) % 60),
    顾客编号: `0${at % 6}`,
    供应商编号: at % 4,
    产品大类名称: ["茶", "点心"][at % 2],
    产品名称: at % 9 ? `品${at}` : "",
    销售额: at * 10 + (at % 2 ? 0.75 : 0.25),
  }));
  const kept = sales
    .filter((row) => row.产品名称 && row.供应商编号 < 3 && row.顾客编号 < "05")
    .sort((left, right) => left.订单编号 - right.订单编号);
  const expected = kept.map((row, at) => [
    at + 1,
    row.订单编号,
    row.产品大类名称 + row.产品名称,
    Math.round(row.销售额),
    `商${row.供应商编号}`,
    `店${row.顾客编号}`,
  ]);
  const customers = [0, 1, 2, 3, 4].map((id) => `('0${id}', '店0${id}')`);
  return {
    file: {
      name: "产品销售数据.csv",
      mimeType: "text/csv",
      buffer: Buffer.from([Object.keys(sales[0]), ...sales.map(Object.values)].join("\n")),
    },
    suppliers: [0, 1, 2].map((id) => `select ${id} as SupplierID, '商${id}' as Suppliername`).join(" union all "),
    customers: `create table customers (customer_id char(2), company text); insert into customers values ${customers}`,
    expected: ["序号,订单编号,产品,销售额取整,Suppliername,company", ...expected].join("\n"),
  };
}

/** From the folder that `LAKEMILL_ETL_TUTORIAL` names, if it does. */
export function etlData(): ReturnType<typeof generated> {
  const [folder, name] = [process.env.LAKEMILL_ETL_TUTORIAL, "产品销售数据.xlsx"];
  if (!folder) return generated();
  const read = (own: string) => readFileSync(join(folder, own), "utf8").replaceAll("\r", "").trim();
  const file = { name, mimeType: "application/octet-stream", buffer: readFileSync(join(folder, name)) };
  return { file, suppliers: read("suppliers.sql"), customers: read("customers.sql"), expected: read("expected.csv") };
}
