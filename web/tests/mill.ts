import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";

import AxeBuilder from "@axe-core/playwright";
import { test as base, expect, type Locator, type Page } from "@playwright/test";

import { chinese } from "../src/i18n/chinese";

export { expect };

class Mill {
  folder = mkdtempSync(join(tmpdir(), "lakemill-"));
  options = {
    cwd: this.folder,
    env: { ...process.env, LAKEMILL_HOME: join(this.folder, "home"), TZ: "Asia/Shanghai" },
  };
  url = "";
  /** The statuses of the requests that a test makes fail, which the browser reports as errors. */
  refusals: number[] = [];

  run(...args: string[]) {
    return execFileSync(process.env.LAKEMILL_BIN, args, {
      ...this.options,
      encoding: "utf8",
      stdio: "pipe",
      maxBuffer: 1 << 28,
    });
  }

  write(name: string, contents: string | Buffer) {
    const path = join(this.folder, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, contents);
    return path;
  }

  apply(files: Record<string, string>) {
    for (const [name, text] of Object.entries(files)) this.write(`workspace/${name}`, text);
    this.run("apply", "workspace");
  }
}

/** Each test has an empty home, a server on it, and a page that is signed in as its owner. */
export const test = base.extend<{ mill: Mill; command: string }>({
  command: ["serve", { option: true }],
  mill: async ({ page, context, command }, use) => {
    const [mill, problems] = [new Mill(), []];
    const server = spawn(process.env.LAKEMILL_BIN, [...command.split(" "), "--listen", "127.0.0.1:0"], mill.options);
    server.stderr.on("data", (text) => /panicked|"level":"ERROR"/.test(text) && problems.push(String(text)));
    try {
      const [line] = await once(createInterface(server.stdout), "line");
      const link = line.split(" ").at(-1);
      mill.url = new URL(link).origin;
      context.on("weberror", (error) => problems.push(error.error().stack));
      context.on(
        "request",
        (request) =>
          /^(data|blob):/.test(request.url()) || request.url().startsWith(mill.url) || problems.push(request.url()),
      );
      context.on("console", (message) => {
        const isMeant = mill.refusals.some((status) => message.text().includes(`status of ${status}`));
        if (message.type() === "error" && !isMeant) problems.push(`${message.text()} ${message.location().url}`);
      });
      await page.goto(link);
      await use(mill);
      await context.close();
      expect(problems).toEqual([]);
    } finally {
      server.kill("SIGKILL");
      await once(server, "exit");
      rmSync(mill.folder, { recursive: true, maxRetries: 5 });
    }
  },
});

export type Translate = (phrase: keyof typeof chinese, ...values: (string | number)[]) => string;

/** Declares tests once in English and light, and once in Chinese and dark. `look` names which. */
export function inBothLooks(declare: (t: Translate, look: string) => void) {
  for (const [locale, colorScheme] of [
    ["en", "light"],
    ["zh", "dark"],
  ] as const)
    test.describe(locale, () => {
      test.use({ locale, colorScheme });
      declare(translator(locale), `${locale}-${colorScheme}`);
    });
}

export function translator(locale: string): Translate {
  return (phrase, ...values) =>
    (locale === "en" ? phrase : chinese[phrase]).replace(/\{(\d)\}/g, (_, at) => String(values[at]));
}

export function button(within: Page | Locator, name: string) {
  return within.getByRole("button", { name, exact: true });
}

export function field(within: Page | Locator, label: string) {
  return within.getByLabel(label, { exact: true });
}

export async function write(editor: Locator, text: string) {
  await editor.click();
  await editor.page().keyboard.press("Control+a");
  await editor.page().keyboard.insertText(text);
}

export async function drag(page: Page, from: Locator, to: Locator | { x: number; y: number }) {
  const middle = async (own: Locator) => {
    const { x, y, width, height } = await own.boundingBox();
    return { x: x + width / 2, y: y + height / 2 };
  };
  const start = await middle(from);
  const end = "x" in to ? { x: start.x + to.x, y: start.y + to.y } : await middle(to);
  await page.mouse.move(start.x, start.y);
  await page.mouse.down();
  await page.mouse.move(end.x, end.y, { steps: 8 });
  await page.mouse.up();
}

/** Fails on a serious fault of accessibility, and saves a picture if `LAKEMILL_SCREENSHOTS` names a folder. */
export async function inspect(page: Page, name: string) {
  await expect(page.locator("[aria-busy], [data-loading]")).toHaveCount(0);
  // A colour that is still fading in would be measured too faint.
  await page.waitForTimeout(300);
  if (process.env.LAKEMILL_SCREENSHOTS)
    await page.screenshot({ path: join(process.env.LAKEMILL_SCREENSHOTS, `${name}.png`) });
  const { violations } = await new AxeBuilder({ page })
    .setLegacyMode()
    .options({ resultTypes: ["violations"] })
    .analyze();
  const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
  const found = serious.flatMap(({ id, nodes }) =>
    nodes.map((node) => `${id}: ${node.html.slice(0, 160)} ${node.failureSummary}`),
  );
  expect.soft(found, name).toEqual([]);
}
