import { button, expect, inspect, test, translator } from "./mill";

test.use({ command: "demo" });

for (const [locale, colorScheme] of [
  ["en", "light"],
  ["zh", "light"],
  ["zh", "dark"],
] as const) {
  test.describe(() => {
    test.use({ locale, colorScheme });

    test(`every page of the demo, ${locale} and ${colorScheme}`, async ({ page, mill }) => {
      const t = translator(locale);
      async function visit(path: string, name: string, act = async () => {}) {
        await page.goto(mill.url + path);
        await expect(page.getByRole("heading", { level: 1 }).first()).toBeVisible();
        await act();
        await inspect(page, `${locale}-${colorScheme}-${name}`);
        await expect(page.getByRole("alert")).toHaveCount(0);
      }
      const runAll = async () => {
        await button(page, t("Run all")).click();
        await expect(page.getByRole("gridcell").first()).not.toBeEmpty();
        await expect(button(page, t("Run all"))).toBeVisible();
      };
      await expect(page.getByText(t("Succeeded"), { exact: true })).toBeVisible({ timeout: 120_000 });
      mill.run("sql", "-e", "use teahouse; select * from menu into outfile '/menu'");

      await visit("/", "home");
      await visit("/catalog/teahouse/sales", "catalog");
      await visit("/catalog/teahouse/sales?tab=lineage", "demo-lineage", () =>
        expect(page.locator(".canvas").getByRole("link", { name: "teahouse", exact: true })).toBeVisible(),
      );
      await visit("/worksheets", "worksheets");
      await visit("/worksheets/teahouse_sales", "worksheet", async () => {
        await runAll();
        await page.getByRole("button", { name: /^amount/ }).click();
      });
      await visit("/notebooks/teahouse_cities", "notebook", runAll);
      await visit("/dashboards/teahouse", "dashboard", async () => {
        // 190,000 orders, of which every 997th has no id.
        await expect(page.getByText("189,809")).toBeVisible();
        await expect(page.locator("canvas")).toHaveCount(3);
      });
      await visit("/flows/teahouse_favourites", "flow", async () => {
        await page.locator('[data-id="best"]').click();
        await button(page, t("Run to here")).click();
        await expect(page.locator('[data-id="best"]')).toContainText(/5 /);
      });
      await visit("/workflows/teahouse", "workflow");
      await visit("/workflows/teahouse/runs", "runs");
      await visit("/deployments/teahouse/city_pace", "deployment", async () => {
        for (const [name, value] of [
          ["city", "上海"],
          ["tea", "龙井"],
          ["amount", "56"],
        ])
          await page.getByLabel(name, { exact: true }).fill(value);
        await button(page, t("Send")).click();
        await expect(page.locator("canvas")).toBeVisible();
      });
      for (const name of ["connections", "deployments", "clusters", "jobs", "history", "users", "account"])
        await visit(`/${name}`, name);
      await visit("/workflows", "search", async () => {
        await page.keyboard.press("Control+k");
        await page.getByRole("dialog").getByRole("textbox").fill("cups");
        await expect(page.getByRole("dialog").getByText("teahouse.sales", { exact: true })).toBeVisible();
      });
      mill.refusals.push(401);
      await page.context().clearCookies();
      await visit("/", "sign-in");
    });
  });
}
