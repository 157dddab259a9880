import { button, drag, expect, field, inspect, test, write } from "./mill";
import { tutorialData } from "./tutorialData";

const SHEETS = ["bronze_orders", "bronze_customers", "silver_customer_order", "gold_analysis"];
const CHARTS = [
  ["饼图", "o_orderstatus", "o_orderstatus", "计数"],
  ["柱状图", "c_custkey", "o_orderkey", "计数"],
  ["柱状图", "c_custkey", "o_totalprice", "求和"],
  ["饼图", "c_mktsegment", "o_totalprice", "求和"],
  ["折线图", "o_orderdate", "o_totalprice", "求和"],
];

test.use({ locale: "zh-CN" });

test("from an empty home to a scheduled dashboard, by mouse and keyboard", async ({ page, mill }) => {
  const [data, dialog] = [tutorialData(), page.getByRole("dialog")];
  const go = (name: string) => page.getByRole("navigation").getByRole("link", { name, exact: true }).click();
  async function create(noun: string, name: string) {
    await go(noun);
    await button(page, `新建${noun}`).click();
    await field(dialog, "名称").fill(name);
    await page.keyboard.press("Enter");
    await expect(page.getByRole("heading", { level: 1 })).toHaveText(name);
  }
  await inspect(page, "tutorial-empty-home");

  await test.step("upload", async () => {
    await go("数据");
    await button(page, "新建数据库").click();
    await field(dialog, "名称").fill("workflow_demo");
    await button(dialog, "创建").click();
    await expect(button(page, "workflow_demo")).toBeVisible();
    for (const name of ["orders", "customers"] as const) {
      await button(page, "上传文件").click();
      const chooser = page.waitForEvent("filechooser");
      await button(dialog, "选择文件").click();
      await (await chooser).setFiles(mill.write(`${name}.csv`, data[name]));
      await field(dialog, "表").fill(`${name}_bronze`);
      await inspect(page, "tutorial-upload");
      await button(dialog, "导入").click();
      await button(dialog, "打开表").click();
      const rows = data[name].trimEnd().split("\n").length - 1;
      await expect(page.getByText(`${rows.toLocaleString("zh")} 行 ·`)).toBeVisible();
    }
  });

  await test.step("cluster", async () => {
    await go("计算集群");
    await button(page, "新建集群").click();
    await field(dialog, "名称").fill("workflow_demo");
    await expect(field(dialog, "类型").locator("option:checked")).toHaveText("湖仓");
    await field(dialog, "规格").selectOption("x-small");
    await inspect(page, "tutorial-cluster");
    await button(dialog, "创建").click();
    await expect(page.getByRole("region", { name: "workflow_demo" })).toBeVisible();
  });

  await create("看板", "customer_order");
  await inspect(page, "tutorial-empty-dashboard");

  await test.step("worksheets, each run twice", async () => {
    for (const name of SHEETS) {
      await create("工作表", name);
      await write(field(page, "SQL"), data.worksheets[name]);
      for (let time = 0; time < 2; time++) {
        const started = page.waitForResponse("**/api/queries");
        await button(page, "全部运行").click();
        await started;
        await expect(button(page, "全部运行")).toBeVisible();
        await expect(page.getByRole("alert")).toHaveCount(0);
      }
      if (name === "silver_customer_order")
        await expect(page.getByRole("status")).toContainText(`写入 ${data.joined_rows.toLocaleString("zh")} 行`);
    }
  });

  await test.step("charts", async () => {
    await page.getByText("图表", { exact: true }).click();
    for (const [type, axis, value, aggregate] of CHARTS) {
      await field(page, "图表类型").selectOption({ label: type });
      await field(page, "轴").selectOption(axis);
      await field(page, "值").selectOption(value);
      await field(page, "聚合方式").selectOption({ label: aggregate });
      await expect(page.locator("canvas")).toBeVisible();
      await button(page, "发送到看板").click();
      await expect(dialog.locator("input").first()).toHaveValue("customer_order");
      await button(dialog, "发送").click();
      await expect(dialog).toBeHidden();
    }
    await inspect(page, "tutorial-chart");
  });

  await test.step("workflow", async () => {
    await create("工作流", "customer_order_analysis");
    await inspect(page, "tutorial-empty-workflow");
    const places = [
      [170, 70],
      [470, 70],
      [320, 220],
      [320, 350],
      [320, 480],
    ];
    for (const [at, name] of [...SHEETS, "customer_order"].entries()) {
      const [x, y] = places[at];
      await button(page, name).dragTo(page.locator(".canvas"), { targetPosition: { x, y } });
      await expect(field(page, "任务名称")).toHaveValue(name);
      await field(page, "集群").selectOption("workflow_demo");
      if (at === 4) await inspect(page, "tutorial-task");
      // The first is saved by dragging in the second.
      if (at === 0) continue;
      await button(page, "保存任务").click();
      await expect(button(page, "保存任务")).toBeHidden();
    }
    const handle = (task: string, end: string) => page.locator(`[data-id="${task}"] .${end}`);
    const edges = [
      [SHEETS[0], SHEETS[2]],
      [SHEETS[1], SHEETS[2]],
      [SHEETS[2], SHEETS[3]],
      [SHEETS[3], "customer_order"],
    ];
    for (const [at, [source, target]] of edges.entries()) {
      await drag(page, handle(source, "source"), handle(target, "target"));
      await expect(page.locator(".react-flow__edge:not(.proposed)")).toHaveCount(at + 1);
    }
    await drag(page, handle("customer_order", "source"), handle(SHEETS[0], "target"));
    await expect(page.getByText("这样会形成循环依赖。")).toBeVisible();
    await page.reload();
    await expect(page.locator(".react-flow__node")).toHaveCount(5);
    await expect(page.locator(".react-flow__edge")).toHaveCount(4);
  });

  await test.step("run: blue, then green without a reload", async () => {
    mill.run("cluster", "stop", "workflow_demo");
    await button(page, "立即运行").click();
    const square = page.locator("button.square").last();
    await expect(square).toHaveCSS("background-color", "rgb(34, 139, 230)");
    mill.run("cluster", "start", "workflow_demo");
    await expect(page.locator('button.square[data-run-state="succeeded"]')).toHaveCount(6, { timeout: 90_000 });
    await square.click();
    await expect(page.getByRole("tooltip")).toContainText(/运行时长.*排队时长/s);
    await expect(page.getByRole("row", { name: "集群 workflow_demo" })).toBeVisible();
    await inspect(page, "tutorial-run");
  });

  await test.step("trigger", async () => {
    await page.getByText("任务配置").click();
    await button(page, "添加触发器").click();
    await field(dialog, "每隔").fill("10");
    await field(dialog, "单位").selectOption({ label: "分钟" });
    await expect(dialog.locator("time").first()).toHaveText(/:\d0:00$/);
    await inspect(page, "tutorial-trigger");
    await button(dialog, "保存").click();
    await expect(page.getByText("已暂停")).toBeVisible();
    await button(page, "启动").click();
    await expect(page.getByText(/^下次：.*:\d0:00$/)).toBeVisible();
    await inspect(page, "tutorial-workflow");
  });

  await test.step("the dashboard's numbers, as copied from its tiles", async () => {
    await go("看板");
    await page.getByRole("link", { name: "customer_order" }).click();
    await expect(page.locator("canvas")).toHaveCount(5);
    await inspect(page, "tutorial-dashboard");
    for (const [at, expected] of data.charts.entries()) {
      const tile = page.getByRole("region").nth(at);
      await button(tile, "更多").click();
      await page.getByRole("menuitem", { name: "查看数据" }).click();
      await tile.getByRole("gridcell").first().click();
      await page.keyboard.press("Control+a");
      await page.keyboard.press("Control+c");
      const cents = (rows) => rows.map(([key, value]) => [String(key), Math.round(100 * Number(value))]);
      const copied = async () =>
        (await page.evaluate(() => navigator.clipboard.readText())).split("\n").map((line) => line.split("\t"));
      await expect.poll(async () => cents(await copied())).toEqual(cents(expected));
    }
  });
});
