// Usage: node kv_server.mjs MINIFLARE_FOLDER PORT TOKEN
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const [folder, port, TOKEN] = process.argv.slice(2);
const { Miniflare } = createRequire(import.meta.url)(folder);
const BINDINGS = 16; // namespaces take these in turn

await new Miniflare({
  host: "127.0.0.1",
  port: Number(port),
  cf: false,
  telemetry: { enabled: false },
  unsafeLocalExplorer: true,
  modules: true,
  script: readFileSync(new URL("kv_worker.mjs", import.meta.url), "utf8"),
  compatibilityDate: "2026-01-01",
  bindings: { TOKEN, BINDINGS },
  kvNamespaces: ["explorer", ...Array.from({ length: BINDINGS }, (_, n) => `KV${n}`)],
}).ready;
