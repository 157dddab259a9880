import { readFileSync } from "node:fs";

import { button, expect, field, inspect, test, write } from "./mill";

const HTML = "<img src=x onerror=alert(1)>";

async function open({ page, mill }, sql: string) {
  mill.apply({ "worksheets/w.sql": sql });
  await page.goto(`${mill.url}/worksheets/w`);
  return field(page, "SQL");
}

test("a million rows scroll to their end, and have a profile", async ({ page, mill }) => {
  await open({ page, mill }, "select id, if(id % 4 = 0, null, id % 3) as part from range(1000000) order by id");
  await button(page, "Run all").click();
  await expect(page.getByRole("status")).toContainText("1,000,000 rows ·");
  await page.getByRole("gridcell").first().click();
  await page.keyboard.press("End");
  await expect(page.getByRole("row").last()).toHaveText("1,000,0009999990");
  await page.getByRole("button", { name: /^part/ }).click();
  await expect(field(page, "Column profile")).toContainText("250,000 (25%)");
  await page.getByText("Profile", { exact: true }).click();
  await expect(page.getByRole("row", { name: /^Sort/ }).first()).toContainText(/1\.00 M/);
  await inspect(page, "query-profile");
});

test("values are shown, copied and downloaded as they are", async ({ page, mill }) => {
  await open(
    { page, mill },
    `select 9007199254740993 as name, '${HTML}' as name, '=1+1' as \`${HTML}\`, '' as e, null as n, '中文' as c`,
  );
  await button(page, "Run all").click();
  await expect(page.getByRole("gridcell")).toHaveText(["9007199254740993", HTML, "=1+1", "", "NULL", "中文"]);
  await expect(page.locator("main img")).toHaveCount(0);
  await page.getByRole("gridcell").first().click();
  await page
    .getByRole("gridcell")
    .nth(2)
    .click({ modifiers: ["Shift"] });
  await page.keyboard.press("Control+c");
  await expect.poll(() => page.evaluate(() => navigator.clipboard.readText())).toBe(`9007199254740993\t${HTML}\t'=1+1`);
  const download = page.waitForEvent("download");
  await button(page, "Download").click();
  await page.getByRole("menuitem", { name: "CSV", exact: true }).click();
  expect(readFileSync(await (await download).path(), "utf8")).toMatch(
    /^\ufeffname,name,.*\r?\n9007199254740993,<img.*>,'=1\+1,.*中文\r?\n$/,
  );
});

test("completion, the statement at the cursor, parameters, and errors in place", async ({ page, mill }) => {
  mill.run("sql", "-e", "create database 店; create table 店.订单 as select 7 as 金额_元");
  const editor = await open({ page, mill }, "");
  await field(page, "Database").selectOption("店");
  await editor.press("Control+End");
  await page.keyboard.insertText("select ';' as a;\nselect * from 订单 o where o.");
  await page.keyboard.press("Control+Space");
  await page.getByRole("option", { name: /金额_元/ }).click();
  await page.keyboard.insertText(" > ${least}");
  await field(page, "least").fill("6");
  await editor.press("Control+Enter");
  await expect(page.getByRole("gridcell")).toHaveText(["7"]);

  await write(editor, "select 1;\nselect '😀', nothing from 店.订单;\nselect 3");
  await button(page, "Run all").click();
  await expect(page.getByRole("alert")).toContainText("nothing");
  await expect(page.locator(".cm-lintRange-error")).toHaveText("nothing");
  await inspect(page, "worksheet-error");
  await write(editor, "select 1;\nselect 2) from t");
  await expect(page.locator(".cm-line").nth(1).locator(".cm-lintRange-error")).toBeVisible();
});

test("stop frees the cluster", async ({ page, mill }) => {
  await open({ page, mill }, "select count(*) from range(100000000000000) where id % 7 = 8");
  await button(page, "Run all").click();
  await expect.poll(() => mill.run("cluster", "list")).toContain("range(");
  await button(page, "Stop").click();
  await expect.poll(() => mill.run("cluster", "list")).not.toContain("range(");
  await page.getByRole("link", { name: "Query history" }).click();
  await expect(page.getByRole("row", { name: /range.*Cancelled/ })).toBeVisible();
});

test("a stale tab overwrites nothing, and a late response replaces no text", async ({ page, mill, context }) => {
  mill.refusals.push(409);
  const [editor, stale] = [await open({ page, mill }, "select 0"), await context.newPage()];
  await stale.goto(page.url());
  await expect(field(stale, "SQL")).toHaveText("select 0");

  let release;
  const held = new Promise((resolve) => (release = resolve));
  await page.route("**/api/objects/worksheet/w", (route) => held.then(() => route.continue()));
  const saving = page.waitForRequest((request) => request.method() === "PUT");
  await write(editor, "select 'first");
  await saving;
  await page.keyboard.insertText(" tab'");
  release();
  await expect(page.getByText("Saved", { exact: true })).toBeVisible();
  await expect(editor).toHaveText("select 'first tab'");

  await write(field(stale, "SQL"), "select 'stale tab'");
  await expect(stale.getByRole("alert")).toContainText("A newer version");
  mill.run("export", "out");
  expect(readFileSync(`${mill.folder}/out/worksheets/w.sql`, "utf8")).toBe("select 'first tab'");
  await inspect(stale, "conflict");
  await button(stale, "Save mine as the newest").click();
  await expect(stale.getByRole("alert")).toBeHidden();
  await button(stale, "More").click();
  await stale.getByRole("menuitem", { name: "Versions" }).click();
  await stale.getByRole("dialog").locator(".item").nth(1).click();
  await inspect(stale, "versions");
  await button(stale, "Restore this version").click();
  await expect(field(stale, "SQL")).toHaveText("select 'first tab'");
});

test("the Enter of an input method submits nothing", async ({ page, mill, context }) => {
  await button(page, "New worksheet").click();
  await field(page, "Name").fill("订");
  const browser = await context.newCDPSession(page);
  await browser.send("Input.imeSetComposition", { text: "dan", selectionStart: 3, selectionEnd: 3 });
  await browser.send("Input.dispatchKeyEvent", {
    type: "keyDown",
    key: "Enter",
    text: "\r",
    windowsVirtualKeyCode: 229,
  });
  await browser.send("Input.insertText", { text: "单" });
  await expect(field(page, "Name")).toHaveValue("订单");
  await page.keyboard.press("Enter");
  await expect(page).toHaveURL(`${mill.url}/worksheets/${encodeURIComponent("订单")}`);
});

test("an upload is corrected in its preview", async ({ page, mill }) => {
  mill.refusals.push(400);
  // 城市;数量, then two rows of 上海, in GBK.
  const gbk = Buffer.from("b3c7cad03bcafdc1bf0ac9cfbaa33b310ac9cfbaa33b780a", "hex");
  await page.getByRole("link", { name: "Upload a file" }).click();
  await page.locator("input[type=file]").setInputFiles(mill.write("销量.csv", gbk));
  await expect(page.getByRole("alert")).toContainText("UTF-8");
  await field(page, "Encoding").selectOption("gb18030");
  await field(page, "Type of 数量").selectOption("int");
  await expect(page.getByRole("alert")).toContainText("line 3");
  await field(page, "Bad rows to set aside").fill("1");
  await field(page, "Name of 数量").fill("件数");
  await page.getByRole("dialog").getByLabel("Database").first().fill("新库");
  await page.keyboard.press("Tab");
  await button(page, "Import").click();
  await expect(page.getByRole("dialog")).toContainText(/Imported 1 row into 新库.销量.*line 3/s);
  expect(mill.run("sql", "-e", "select concat(城市, 件数 + 1) from 新库.销量")).toContain("上海2");
});
