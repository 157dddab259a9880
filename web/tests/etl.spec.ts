import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

import { etlData } from "./etlData";
import { button, drag, expect, field, inspect, test, write } from "./mill";

const MARIADB = `
import pathlib, sys, servers
with servers.mariadb_server(pathlib.Path(sys.argv[1])) as port:
    servers.mariadb_sql(port, sys.argv[2])
    print(port, servers.DATABASE_PASSWORD, flush=True)
    sys.stdin.read()`;

test.use({ locale: "zh-CN", viewport: { width: 1600, height: 900 } });

test("a file, SQL and MariaDB are joined on the canvas", async ({ page, mill }) => {
  const [data, dialog, form] = [etlData(), page.getByRole("dialog"), field(page, "设置")];
  const database = spawn("python", ["-c", MARIADB, mill.folder, data.customers], {
    cwd: "../tests",
    stdio: ["pipe", "pipe", "inherit"],
  });
  const box = (title: string) => page.locator(`.react-flow__node[aria-label="${title}"]`);
  async function add(kind: string, title: string, [column, row]: number[], ...inputs: string[]) {
    await button(field(page, "节点"), kind).dragTo(page.locator(".canvas"), {
      targetPosition: { x: 110 + 225 * column, y: 50 + 105 * row },
    });
    await field(form, "节点名称").fill(title);
    for (const [at, input] of inputs.entries())
      await drag(page, box(input).locator(".source").first(), box(title).locator(".target").nth(at));
  }
  async function runTo(title: string) {
    await box(title).click({ button: "right" });
    // The node may still show an earlier count, so wait for this pass to begin and end.
    const counting = page.waitForRequest((request) => request.postData()?.includes("select count(*) from ("));
    await page.locator(".mantine-Menu-dropdown").getByText("执行到此处").click();
    await counting;
    await expect(page.locator('.canvas [data-run-state="running"]')).toHaveCount(0);
    await expect(box(title)).toContainText(/\d 行/);
  }
  async function type(label: string, text: string) {
    await field(form, label).first().fill(text);
    await page.keyboard.press("Tab");
  }
  async function pick(label: string, ...columns: string[]) {
    await field(form, label).first().focus();
    for (const name of columns) {
      await page.keyboard.insertText(name);
      await page.getByRole("option", { name, exact: true }).and(page.locator("div")).click();
    }
    await page.keyboard.press("Tab");
  }
  async function join(title: string, place: number[], inputs: string[], left: string, right: string) {
    await add("JOIN", title, place, ...inputs);
    await button(form, "添加").click();
    await field(form, "左表列").selectOption(left);
    await field(form, "右表列").selectOption(right);
    await runTo(title);
  }
  try {
    await page.getByRole("link", { name: "上传文件" }).click();
    await page.locator("input[type=file]").setInputFiles(data.file);
    await button(dialog, "导入").click();
    await button(dialog, "打开表").click();

    const [port, password] = (await once(createInterface(database.stdout), "line"))[0].split(" ");
    await page.getByRole("link", { name: "数据连接" }).click();
    await button(page, "新建连接").click();
    await field(dialog, "名称").fill("northwind");
    await field(dialog, "URL").fill(`mysql://mill@127.0.0.1:${port}/shop`);
    await field(dialog, "密码").fill(password);
    await button(dialog, "保存").click();
    await button(page, "shop.customers").click();
    await inspect(page, "etl-connections");

    await page.getByRole("link", { name: "自助ETL" }).click();
    await button(page, "新建自助ETL").click();
    await field(dialog, "名称").fill("产品销售");
    await page.keyboard.press("Enter");
    await add("关系数据源", "销售", [0, 0]);
    await type("SCHEMA", "default");
    await type("表名", "产品销售数据");
    await runTo("销售");
    await expect(page.getByRole("columnheader", { name: "产品名称" })).toBeVisible();

    await add("空值处理", "去空", [1, 0], "销售");
    await pick("选择列", "产品名称");
    await field(form, "处理方式").selectOption({ label: "过滤整行" });
    await runTo("去空");

    await add("派生列", "派生", [2, 0], "去空");
    await button(form, "添加").click();
    await field(form, "名称").fill("销售额取整");
    await field(form, "函数").selectOption({ label: "四舍五入 round" });
    await field(form, "字段").selectOption("销售额");
    await button(form, "添加").click();
    await field(form, "名称").last().fill("产品");
    await write(field(form, "表达式").last(), "concat(产品大类名称, 产品名)");
    await expect(box("派生")).toContainText("配置有误");
    await write(field(form, "表达式").last(), "concat(产品大类名称, 产品名称)");
    await runTo("派生");
    await inspect(page, "etl-derive");

    await add("SQL脚本", "供应商", [0, 1.6]);
    await write(field(form, "SQL"), data.suppliers);
    await join("关联供应商", [1.4, 1.3], ["派生", "供应商"], "供应商编号", "SupplierID");
    await add("关系数据源", "顾客", [1.4, 2.1]);
    await field(form, "数据源").selectOption("northwind");
    await type("SCHEMA", "shop");
    await type("表名", "customers");
    await join("关联顾客", [2.6, 1.7], ["关联供应商", "顾客"], "顾客编号", "customer_id");
    await inspect(page, "etl-join");

    await add("增加序列号", "编号", [1, 3.1], "关联顾客");
    await field(form, "名称").fill("序号");
    await button(form, "添加").click();
    await field(form, "列").selectOption("订单编号");
    await add("列选择", "选列", [2, 3.1], "编号");
    await pick("选择列", ...data.expected.split("\n")[0].split(","));
    await add("关系目标源", "目标", [3, 3.1], "选列");
    await type("SCHEMA", "default");
    await type("表名", "产品销售数据表");
    await field(form, "新建表").check();

    for (let time = 1; time <= 2; time++) {
      const ran = page.waitForResponse("**/runs");
      await button(page, "运行").click();
      expect(await (await ran).text()).toContain("rows written");
      await runTo("目标");
      expect(
        mill
          .run("sql", "--format", "csv", "-e", "select * from 产品销售数据表 order by 序号")
          .replaceAll("\r", "")
          .trim(),
      ).toBe(data.expected);
    }
    await inspect(page, "etl-done");

    await box("派生").click();
    await page.keyboard.press("Control+c");
    await page.keyboard.press("Control+v");
    await expect(box("派生")).toHaveCount(2);
    await page.keyboard.press("Control+z");
    await expect(box("派生")).toHaveCount(1);
    await box("去空").click();
    await field(form, "空白文本视为空值").check();
    await expect(box("目标")).toContainText("已过期");
  } finally {
    // Or a preview would meet the stopped database.
    await page.close();
    database.stdin.end();
    await once(database, "exit");
  }
});
