import { defineConfig } from "vite";

const server = "http://127.0.0.1:8470";

export default defineConfig({
  build: { chunkSizeWarningLimit: 700, assetsInlineLimit: 0 },
  server: { proxy: { "/api": server, "/dbs": server, "/signin": server } },
});
