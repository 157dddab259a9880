import { spawn } from "node:child_process";
import { once } from "node:events";

import { button, expect, field, inBothLooks, inspect, test } from "./mill";

test.use({ command: "serve --workers 127.0.0.1:0" });

inBothLooks((t, look) => {
  test("a worker joins, and does the work of a distributed cluster", async ({ page, mill }) => {
    const region = (name: string) => page.getByRole("region", { name, exact: true });
    const [dialog, workers, cluster] = [page.getByRole("dialog"), region(t("Workers")), region("wide")];
    await page.getByRole("link", { name: t("Clusters") }).click();
    await expect(workers).toContainText("lakemill worker --join URL");
    await inspect(page, `${look}-workers-none`);
    await button(page, t("New cluster")).click();
    await field(dialog, t("Name")).fill("wide");
    await field(dialog, t("Type")).selectOption({ label: t("Distributed lakehouse") });
    await field(dialog, t("Size")).selectOption("small");
    await inspect(page, `${look}-workers-cluster`);
    await button(dialog, t("Create")).click();
    await expect(cluster).toContainText(t("Distributed lakehouse"));

    const url = mill.run("token", "--worker").trim();
    const worker = spawn(
      process.env.LAKEMILL_BIN,
      ["worker", "--join", url, "--threads", "1", "--scratch", mill.folder],
      {
        ...mill.options,
        stdio: "ignore",
      },
    );
    const ended = once(worker, "exit");
    try {
      const cells = workers.getByRole("cell");
      await expect(cells).toHaveText([/^127\.0\.0\.1:\d+$/, "1", "0", "0", /B$/]);
      mill.run("sql", "-e", "create table numbers as select id from range(1000)");
      mill.apply({
        "worksheets/odd.sql":
          "set lakemill.distribute = always; create table odd as select id from numbers where id % 2 = 1",
        "workflows/f.yaml": "tasks: {odd: {worksheet: odd, cluster: wide}}",
      });
      await page.goto(`${mill.url}/workflows/f`);
      await button(page, t("Run now")).click();
      await expect(button(page, `odd #1: ${t("Succeeded")}`)).toBeVisible();
      await page.getByRole("link", { name: t("Clusters") }).click();
      await expect(cells.nth(3)).toHaveText(/^[1-9]/);
      await inspect(page, `${look}-workers`);
    } finally {
      worker.kill("SIGKILL");
      await ended;
    }

    // A change of type leaves the size alone.
    await button(cluster, t("Edit")).click();
    await field(dialog, t("Type")).selectOption({ label: t("Lakehouse") });
    await button(dialog, t("Save")).click();
    await expect(cluster.getByText(t("Lakehouse"), { exact: true })).toBeVisible();
    const saved = await page.request.get(`${mill.url}/api/objects/cluster/wide`);
    expect((await saved.json()).text).toBe("size: small\n");
  });
});
