import { execSync } from "node:child_process";

import { defineConfig } from "@playwright/test";

export default defineConfig({
  testDir: "tests",
  workers: 1,
  timeout: 300_000,
  expect: { timeout: 30_000 },
  // A test that passes only the second time is listed as flaky.
  retries: 1,
  forbidOnly: true,
  reporter: "list",
  use: {
    viewport: { width: 1366, height: 768 },
    actionTimeout: 30_000,
    timezoneId: "Asia/Shanghai",
    screenshot: "only-on-failure",
    permissions: ["clipboard-read", "clipboard-write"],
    launchOptions: { executablePath: process.env.CHROMIUM ?? execSync("command -v chromium").toString().trim() },
  },
});
