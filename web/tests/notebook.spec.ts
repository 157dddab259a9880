import { button, expect, field, inspect, test, write } from "./mill";

test("cells read earlier ones, go stale, and run as a task and after a trip through Jupyter's format", async ({
  page,
  mill,
}) => {
  await button(page, "New notebook").click();
  await field(page, "Name").fill("n");
  await page.keyboard.press("Enter");
  const cell = (number: number) => page.getByRole("region", { name: `Cell ${number}` });
  const cells = [
    ["Markdown", "# Plan\n<img src=x onerror=alert(1)> **bold**"],
    ["SQL", "select id from range(4)"],
    ["SQL", "select sum(id) as total from numbers"],
    [
      "Python",
      "import matplotlib.pyplot as plt\nframe = sql('select * from numbers')\nplt.figure(figsize=(4, 1)); plt.plot(frame.id)\nframe.id.to_frame().tail(1) * 7",
    ],
  ];
  for (const [at, [kind, text]] of cells.entries()) {
    await button(page, kind).last().click();
    await write(field(cell(at + 1), kind), text);
  }
  await button(cell(1), "Done").click();
  await expect(cell(1).locator("p")).toContainText(["Markdown", "<img src=x onerror=alert(1)> bold"]);
  await field(cell(2), "Name of the result").fill("numbers");
  await button(page, "Run all").click();
  await expect(cell(3).getByRole("gridcell")).toHaveText(["6"]);
  await expect(cell(4).getByRole("gridcell")).toHaveText(["21"], { timeout: 120_000 });
  await expect(cell(4).getByRole("img", { name: "Plot" })).toBeVisible();

  await page.reload();
  await expect(cell(3).getByRole("gridcell")).toHaveText(["6"]);
  await expect(page.getByText("Stale")).toHaveCount(0);
  await write(field(cell(2), "SQL"), "select id from range(5)");
  await expect(page.getByText("Stale")).toHaveCount(3);
  await button(cell(2), "Run").click();
  await expect(page.getByText("Stale")).toHaveCount(2);
  await cell(4).scrollIntoViewIfNeeded();
  await inspect(page, "notebook-python");
  await button(cell(3), "Delete").click();
  await button(page, "Undo").click();
  await button(cell(3), "Run").click();
  await expect(cell(3).getByRole("gridcell")).toHaveText(["10"]);

  const download = page.waitForEvent("download");
  await button(page, "More").click();
  await page.getByRole("menuitem", { name: "Export .ipynb" }).click();
  await (await download).saveAs(`${mill.folder}/copy.ipynb`);
  await page.goto(`${mill.url}/notebooks`);
  await page.locator("input[type=file]").setInputFiles(`${mill.folder}/copy.ipynb`);
  await button(page, "Import").click();
  await expect(field(cell(2), "Name of the result")).toHaveValue("numbers");

  mill.apply({ "workflows/f.yaml": "tasks: {notes: {notebook: copy}}" });
  await page.goto(`${mill.url}/workflows/f`);
  await button(page, "Run now").click();
  await page.getByRole("button", { name: /notes #1: Succeeded/ }).click({ timeout: 120_000 });
  await expect(page.getByRole("gridcell").last()).toHaveText("28");
});
