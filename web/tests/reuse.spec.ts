import { button, expect, field, inBothLooks, inspect, test } from "./mill";

const ORDERS = "create table orders as select id, id % 7 as shop, id * 2 as amount from range(5000)";
const WORKSHEETS = {
  "worksheets/clean.sql": "create or replace table clean as select shop, amount from orders where amount > 0",
  "worksheets/totals.sql":
    "create or replace table totals as select shop, sum(amount) as total from clean group by shop",
  "worksheets/best.sql": "create or replace table best as select max(total) as most from totals",
  "worksheets/shops.sql": "create or replace table shops as select distinct shop from clean",
};

inBothLooks((t, look) => {
  test("runs and statements say what they reused, and a button rebuilds", async ({ page, mill }) => {
    mill.run("sql", "-e", ORDERS);
    mill.apply({
      ...WORKSHEETS,
      "workflows/f.yaml": "tasks: {clean: {worksheet: clean}, totals: {worksheet: totals, needs: [clean]}}",
    });
    const [reasons, dialog] = [field(page, t("Reuse")), page.getByRole("dialog")];
    const square = (name: string, run: number) => button(page, `${name} #${run}: ${t("Succeeded")}`);
    async function runNow(run: number) {
      await button(page, t("Run now")).click();
      await expect(square(t("Run"), run)).toBeVisible();
    }
    await page.goto(`${mill.url}/workflows/f`);
    await runNow(1);
    await expect(square("clean", 1).locator(".lucide-check")).toBeVisible();
    await runNow(2);
    await expect(square("clean", 2).locator(".lucide-equal")).toBeVisible();
    mill.run("sql", "-e", "insert into orders values (5000, 1, 9)");
    await runNow(3);
    await expect(square("clean", 3).locator(".lucide-plus")).toBeVisible();
    await expect(reasons.getByRole("listitem")).toHaveCount(2);
    await square("clean", 3).hover();
    await expect(page.getByRole("tooltip")).toContainText(t("Partly reused"));
    await inspect(page, `${look}-reuse-run`);
    await square("clean", 3).click();
    await expect(reasons.getByRole("listitem")).toHaveText([new RegExp(`clean · ${t("Partly reused")}.+`)]);

    await button(page, t("Rebuild everything")).click();
    await inspect(page, `${look}-reuse-rebuild`);
    await button(dialog, t("Run")).click();
    await square("totals", 4).click();
    await expect(reasons.getByRole("listitem")).toContainText([t("Computed in full")]);

    await page.getByRole("link", { name: "totals" }).click();
    await button(page, t("Run all")).click();
    await expect(reasons).toContainText(`totals · ${t("Reused")}`);
    await inspect(page, `${look}-reuse-statement`);
  });

  test("the editor proposes missing arrows, to add singly or all at once", async ({ page, mill }) => {
    mill.apply({
      ...WORKSHEETS,
      "workflows/f.yaml": `tasks:
        clean: {worksheet: clean, at: [130, 0]}
        totals: {worksheet: totals, at: [0, 120]}
        shops: {worksheet: shops, at: [260, 120]}
        best: {worksheet: best, at: [0, 240]}`,
    });
    const warnings = field(page, t("Missing arrows")).getByRole("listitem");
    const hasText = t("{0} reads {1}, which {2} writes, but does not wait for it.", "best", "default.totals", "totals");
    await page.goto(`${mill.url}/workflows/f`);
    await expect(warnings).toHaveCount(3);
    await expect(field(page, t("Proposed: {0}", "totals → best"))).toHaveCSS("stroke-dasharray", "6px, 4px");
    await button(warnings.filter({ hasText }), t("Add the arrow")).click();
    await expect(field(page, "totals → best")).toHaveCSS("stroke-dasharray", "none");
    await expect(warnings).toHaveCount(2);
    await inspect(page, `${look}-missing-needs`);
    await button(page, t("Add all")).click();
    await expect(warnings).toHaveCount(0);
    await page.reload();
    for (const arrow of ["totals → best", "clean → totals", "clean → shops"])
      await expect(field(page, arrow)).toHaveCount(1);
  });
});
