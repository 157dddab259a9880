import { readFileSync } from "node:fs";

import { button, drag, expect, field, inspect, test } from "./mill";

const HTML = "<img src=x onerror=alert(1)>";

test("tiles filter each other, move, and fail alone", async ({ page, mill }) => {
  mill.refusals.push(400);
  mill.run(
    "sql",
    "-e",
    `create table t as select * from values ('${HTML}', 5, date '2025-01-01'), ('z', 2, date '2025-02-01') v (k, n, day)`,
  );
  mill.run("sql", "-e", "create table gone as select 1 as n");
  mill.apply({
    "worksheets/w.sql": "select * from t",
    "worksheets/other.sql": "select * from gone",
    "dashboards/d.yaml": `# kept
filters: [day]
charts:
  - {title: Bars, worksheet: w, type: bar, axis: k, value: sum(n)}
  - {title: Total, worksheet: w, type: number, value: sum(n)}
  - {title: Other, worksheet: other, type: number, value: sum(n)}`,
  });
  await page.goto(`${mill.url}/dashboards/d`);
  await button(page, "Refresh all").click();
  const [bars, total, other] = ["Bars", "Total", "Other"].map((name) => page.getByRole("region", { name }));
  await expect(total).toHaveText("Totaljust now7");

  const canvas = bars.locator("canvas");
  const { width, height } = await canvas.boundingBox();
  await canvas.click({ position: { x: 0.27 * width, y: height / 2 } });
  await expect(total).toHaveText("TotalFiltered5");
  await expect(other).toContainText("Not filtered by k");
  await expect(page.locator("body > div:not(#root)").getByText(HTML)).toBeVisible();
  await expect(page.locator("img[src=x]")).toHaveCount(0);
  await page.reload();
  await expect(total).toHaveText("TotalFiltered5");
  await inspect(page, "cross-filter");
  await button(page, "Remove").click();
  await field(page, "day From").fill("2025-01-02");
  await expect(total).toHaveText("TotalFiltered2");
  await field(page, "day From").fill("");

  mill.run("sql", "-e", "drop table gone; insert into t values ('z', 10, null)");
  await button(page, "Refresh all").click();
  await expect(total).toHaveText("Totaljust now17");
  await expect(other.getByRole("alert")).toContainText("gone");

  await drag(page, other.getByRole("heading"), { x: -290, y: 140 });
  await drag(page, page.locator(".react-resizable-handle").first(), { x: 0, y: 88 });
  await expect(page.getByText("Saved", { exact: true })).toBeVisible();
  mill.run("export", "out");
  expect(readFileSync(`${mill.folder}/out/dashboards/d.yaml`, "utf8")).toMatch(
    /# kept.*Bars.*at: \[0, 0, 6, 9\].*Other.*at: \[6, 3, 3, 3\]/s,
  );
});

test("a bar chart of 450,000 customers says what it shows", async ({ page, mill }) => {
  mill.apply({
    "worksheets/w.sql": "select id as customer, 1000000 / (1 + abs(id - 1234)) as spent from range(450000)",
    "dashboards/d.yaml": "charts: [{worksheet: w, type: bar, axis: customer, value: sum(spent), at: [0, 0, 12, 9]}]",
  });
  mill.run("dashboard", "d", "--refresh", "--format", "json");
  await page.goto(`${mill.url}/dashboards/d`);
  await expect(page.getByText("Largest 1–40 of 450,000")).toBeVisible();
  await inspect(page, "many-bars");
  await button(page, "Next").click();
  await expect(page.getByText("Largest 41–80 of 450,000")).toBeVisible();
});
