import { defineConfig } from "vite";

const server = "http://127.0.0.1:8470";

export default defineConfig({
  // The first with `JSON.rawJSON`, which keeps long integers exact.
  build: { target: ["chrome123", "firefox135", "safari18.4"], chunkSizeWarningLimit: 700, assetsInlineLimit: 0 },
  server: { proxy: { "/api": server, "/dbs": server, "/signin": server } },
});
