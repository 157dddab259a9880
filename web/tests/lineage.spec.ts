import { button, expect, field, inBothLooks, inspect, test } from "./mill";

const SOURCES = `create table orders as select 1 as shop, 2 as price, 3 as cups;
  create table shops as select 1 as shop, '上海' as city`;

inBothLooks((t, look) => {
  test("lineage follows tables and columns, and a drop lists dependants first", async ({ page, mill }) => {
    mill.run("sql", "-e", SOURCES);
    mill.apply({
      "worksheets/make sales.sql": `create table sales as
        select city, price * cups as amount, 1 as one from orders join shops using (shop);
        create view 城市 as select city, sum(AMOUNT) as total from sales group by city`,
      "worksheets/top.sql": "select * from 城市",
      "dashboards/board.yaml": "charts: [{title: Top, worksheet: top, type: bar, axis: city, value: sum(total)}]",
      "workflows/f.yaml": "tasks: {a: {worksheet: make sales}, b: {dashboard: board, needs: [a]}}",
    });
    mill.run("run", "f");
    const [boxes, dialog] = [page.locator(".react-flow__node"), page.getByRole("dialog")];
    const link = (name: string) => boxes.getByRole("link", { name, exact: true });
    const shown = () => boxes.evaluateAll((all) => all.map((box) => box.ariaLabel).sort());
    const column = page.getByRole("combobox", { name: t("Column") });
    const heading = (name: string) => page.getByRole("heading", { name, exact: true });
    await page.goto(`${mill.url}/catalog/default/sales`);
    await page.getByRole("tab", { name: t("Lineage") }).click();
    await expect.poll(shown).toEqual(["board", "default.orders", "default.sales", "default.shops", "default.城市"]);
    await inspect(page, `${look}-lineage`);

    await column.selectOption("amount");
    await expect
      .poll(shown)
      .toEqual([
        expect.stringMatching(/^board\./),
        "default.orders.cups",
        "default.orders.price",
        "default.sales.amount",
        "default.城市.total",
      ]);
    await inspect(page, `${look}-lineage-column`);
    await column.selectOption("one");
    await expect(page.getByText(t("No other column is linked to this one."))).toBeVisible();
    await column.selectOption("");

    await link("board").click();
    await expect(heading("board")).toBeVisible();
    await page.goBack();
    await link(`${t("Worksheet")} make sales`)
      .first()
      .click();
    await expect(heading("make sales")).toBeVisible();
    // Leaving sooner would close the session under the request for its mode.
    await expect(page.getByText(t("Offline mode"))).toBeVisible();
    await page.goBack();
    await link("default.shops").click();
    await expect(heading("default.shops")).toBeVisible();
    await button(page, t("Delete")).click();
    await expect(dialog.getByRole("listitem")).toContainText(["default.sales", "default.城市", "board"]);
    await inspect(page, `${look}-lineage-drop`);
    await button(dialog, t("Delete")).click();
    await expect(page.getByText(t("Choose a table"))).toBeVisible();

    await page.goto(`${mill.url}/catalog/default/城市?tab=lineage`);
    await expect(field(page, "default.shops")).toContainText(t("Dropped or elsewhere"));
    await button(page, t("Delete")).click();
    await button(dialog, t("Delete")).click();
    await expect(page.getByText(t("Choose a table"))).toBeVisible();
    expect(mill.run("sql", "-e", "show tables")).not.toMatch(/shops|城市/);
  });
});

test("materialized views and external tables are dropped too", async ({ page, mill }) => {
  const more = `create materialized view kept as select * from shops;
    create external table outside (id int) location '/outside'`;
  mill.run("sql", "-e", `${SOURCES}; ${more}`);
  for (const name of ["kept", "outside"]) {
    await page.goto(`${mill.url}/catalog/default/${name}`);
    await button(page, "Delete").click();
    await expect(page.getByText("Nothing is known to be made from it.")).toBeVisible();
    await button(page.getByRole("dialog"), "Delete").click();
    await expect(page.getByText("Choose a table")).toBeVisible();
  }
  expect(mill.run("sql", "-e", "show tables")).not.toMatch(/kept|outside/);
});
