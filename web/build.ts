// node build.ts FILE: bundles the page into the archive that src/server/page_handlers.cc unpacks.
import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { extname, relative } from "node:path";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";

const TYPES: Record<string, string> = {
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".svg": "image/svg+xml",
};

function packed(name: string, bytes: Uint8Array): Uint8Array[] {
  const type = TYPES[extname(name)];
  if (type === undefined) throw new Error(`${name} is of no known type`);
  const gzipped = gzipSync(bytes, { level: 9 });
  const hash = createHash("sha256").update(bytes).digest("hex").slice(0, 16);
  return [Buffer.from(`${[name, type, hash, bytes.length, gzipped.length].join("\t")}\n`), bytes, gzipped];
}

const archive = process.argv[2];
if (archive === undefined) throw new Error("usage: node build.ts FILE");

const { outputFiles, metafile } = await build({
  entryPoints: ["src/main.ts", "src/style.css", "src/icon.svg"],
  loader: { ".svg": "copy" },
  outdir: "assets",
  entryNames: "[name]-[hash]",
  bundle: true,
  splitting: true,
  format: "esm",
  target: "es2023",
  minify: true,
  metafile: true,
  write: false,
});

// The index names sources, which become the files that they were bundled into.
let index = readFileSync("src/index.html", "utf8");
for (const [name, { entryPoint, inputs }] of Object.entries(metafile.outputs)) {
  const source = entryPoint ?? Object.keys(inputs)[0];
  if (source !== undefined) index = index.replace(`"${relative("src", source)}"`, `"${name}"`);
}
const assets = outputFiles.flatMap((file) => packed(relative(".", file.path), file.contents));
writeFileSync(archive, Buffer.concat([...packed("index.html", Buffer.from(index)), ...assets]));
