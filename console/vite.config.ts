import react from "@vitejs/plugin-react";
import { writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { defineConfig, type Plugin } from "vite";

const server = "http://127.0.0.1:8420";

// Packed here, so that a phone loads a third and the server spends no time on it.
const gzip: Plugin = {
  name: "gzip",
  writeBundle({ dir }, files) {
    for (const [name, file] of Object.entries(files)) {
      if (/\.(js|css)$/.test(name))
        writeFileSync(`${dir}/${name}.gz`, gzipSync(file.type === "chunk" ? file.code : file.source));
    }
  },
};

export default defineConfig({
  base: "./", // an application may mount the console under any prefix
  plugins: [react(), gzip],
  html: { cspNonce: "CSP_NONCE" }, // the server puts a new one into each page
  build: {
    outDir: "../src/mendflow/server/static",
    emptyOutDir: false, // a page that is open may still ask for the last build's files
    assetsInlineLimit: 0,
    cssTarget: ["chrome123", "firefox120", "safari17.5"],
    chunkSizeWarningLimit: 1000,
    reportCompressedSize: false,
    license: { fileName: "assets/licenses.md" },
  },
  server: { proxy: Object.fromEntries(["/api", "/graphql", "/welcome"].map((path) => [path, { target: server }])) },
});
