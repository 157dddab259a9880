import { button, expect, field, inspect, test } from "./mill";

test("a deployment answers its form, charts its calls and is checked", async ({ page, mill }) => {
  const sql = `create table pay (card string, amount bigint, ts timestamp, index (key=card, ts=ts));
    insert into pay values ('a', 9007199254740990, '2025-03-01 11:00:00');
    insert into online table pay select * from pay;
    deploy spent select card, sum(amount) over w as total from pay
    window w as (partition by card order by ts rows_range between 1d preceding and current row)`;
  mill.run("sql", "-e", sql);
  await page.getByRole("link", { name: "Deployments" }).click();
  await page.getByRole("link", { name: "spent" }).click();
  await field(page, "card").fill("a");
  await field(page, "amount").fill("many");
  await field(page, "ts").fill("2025-03-01T12:00");
  await button(page, "Send").click();
  await expect(page.getByRole("alert")).toContainText("amount");
  await field(page, "amount").fill("3");
  await button(page, "Send").click();
  await expect(page.getByRole("row", { name: /^total/ })).toContainText("9007199254740993");
  await expect(page.getByRole("img", { name: "Latency, ms" })).toBeVisible();
  await button(page, "Copy as curl").click();
  expect(await page.evaluate(() => navigator.clipboard.readText())).toContain(`'{"input": [["a", 3, 1740801600000]]}'`);
  await button(page, "Check").click();
  await expect(page.getByText("No value differs.")).toBeVisible();
});

test("a failed run is red, blocks what follows, and is repaired; a backfill has its dates", async ({ page, mill }) => {
  mill.apply({
    "worksheets/a.sql": "insert into days values ('${dt}')",
    "workflows/f.yaml": "tasks: {a: {worksheet: a}, b: {worksheet: a, needs: [a]}}",
  });
  await page.goto(`${mill.url}/workflows/f`);
  await page.locator('[data-id="a"]').click();
  await field(page, "Task name").fill("first");
  await button(page, "Save task").click();
  await expect(field(page, "first → b")).toHaveCount(1);
  await button(page, "Run now").click();
  await expect(button(page, "b #1: Blocked")).toBeVisible();
  await expect(button(page, "first #1: Failed")).toHaveCSS("background-color", "rgb(224, 49, 49)");
  await page.getByRole("link", { name: "Home" }).click();
  await page.getByRole("region", { name: "Failing workflows" }).getByRole("link").click();
  await button(page, "first #1: Failed").click();
  await expect(page.getByRole("alert")).toContainText("days");
  await inspect(page, "failed-run");
  mill.run("sql", "-e", "create table days (dt string)");
  await button(page, "Repair").click();
  await expect(button(page, "b #1: Succeeded")).toBeVisible();

  await button(page, "More").click();
  await page.getByRole("menuitem", { name: "Backfill" }).click();
  await field(page, "From").fill("2025-03-01");
  await field(page, "To").fill("2025-03-03");
  await expect(page.getByText("Runs to be queued: 3")).toBeVisible();
  await inspect(page, "backfill");
  await button(page.getByRole("dialog"), "Run").click();
  await expect(button(page, "Run #4: Succeeded")).toBeVisible();
  expect(mill.run("sql", "-e", "select concat_ws(' ', sort_array(collect_set(dt))) from days")).toContain(
    "20250301 20250302 20250303",
  );
});

test("a new viewer signs in, makes a token, and is offered no edits", async ({ page, mill }) => {
  mill.refusals.push(401);
  await page.getByRole("link", { name: "Users" }).click();
  await button(page, "New user").click();
  await field(page, "User name").fill("viewer");
  await field(page, "Password").fill("a long enough password");
  await button(page, "Save").click();
  await button(page, "owner").click();
  await page.getByRole("menuitem", { name: "Sign out" }).click();
  await field(page, "User name").fill("viewer");
  await field(page, "Password").fill("a long enough password");
  await button(page, "Sign in").click();
  await expect(page.getByRole("region", { name: "Recent work" })).toBeVisible();
  await expect(button(page, "New worksheet")).toHaveCount(0);
  await page.goto(`${mill.url}/account`);
  await button(page, "New token").click();
  await field(page, "Name").fill("script");
  await button(page, "Create").click();
  const authorization = `Bearer ${await page.getByRole("alert").locator("pre").textContent()}`;
  const status = async () => (await fetch(`${mill.url}/api/me`, { headers: { authorization } })).status;
  expect(await status()).toBe(200);
  await button(page, "Revoke").click();
  await expect.poll(status).toBe(401);
});
