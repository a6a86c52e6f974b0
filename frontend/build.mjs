// Builds the two bundles that the Python package ships, and holds them to their size limit.

import { readFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";

const LIMIT_KB = 150;
const LIBRARIES = ["preact", "@preact/signals", "@preact/signals-core", "uplot"];
const BUNDLES = [
  { entry: "src/entry/tab.tsx", file: "index.js", format: "esm" },
  { entry: "src/entry/report.tsx", file: "report.js", format: "iife" },
];

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

async function licences() {
  const texts = await Promise.all(
    LIBRARIES.map(async (name) => {
      const text = await readFile(here(`node_modules/${name}/LICENSE`), "utf8");
      return `${name}\n\n${text.trim()}`;
    }),
  );
  return `/*! This bundle contains:\n\n${texts.join("\n\n---\n\n")}\n*/`;
}

/** Makes `import css from "./x.css"` the minified text of that sheet and all that it imports. */
const inlineCss = {
  name: "inline-css",
  setup(bundler) {
    bundler.onLoad({ filter: /\.css$/ }, async ({ path }) => {
      const sheet = await build({ entryPoints: [path], bundle: true, minify: true, write: false });
      return { contents: sheet.outputFiles[0].text, loader: "text" };
    });
  },
};

const footer = { js: await licences() };
for (const { entry, file, format } of BUNDLES) {
  const outfile = here(`../tb_steptime/static/${file}`);
  await build({
    entryPoints: [here(entry)],
    outfile,
    format,
    footer,
    bundle: true,
    minify: true,
    target: "es2022",
    plugins: [inlineCss],
  });
  const kB = gzipSync(await readFile(outfile)).length / 1000;
  console.log(`${file}: ${kB.toFixed(1)} kB gzipped`);
  if (kB > LIMIT_KB) {
    console.error(`${file} is over its limit of ${LIMIT_KB} kB`);
    process.exitCode = 1;
  }
}
