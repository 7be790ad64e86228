// node licences.ts FOLDER: copies the licence text of each package in the page's bundle into FOLDER, and lists them.
import { cpSync, readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";

interface Lock {
  packages: Record<string, { version: string; license: string; dev?: boolean }>;
}

const folder = process.argv[2];
if (folder === undefined) throw new Error("usage: node licences.ts FOLDER");
const lock = JSON.parse(readFileSync(join(import.meta.dirname, "package-lock.json"), "utf8")) as Lock;
for (const [path, { version, license, dev }] of Object.entries(lock.packages)) {
  const name = path.replace(/.*node_modules\//, "");
  if (path === "" || dev || /^@?esbuild/.test(name)) continue;
  const installed = join(import.meta.dirname, path);
  const texts = readdirSync(installed).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  for (const text of texts) cpSync(join(installed, text), join(folder, name, text));
  console.log(`${name.padEnd(36)} ${version.padEnd(12)} ${license}${texts.length > 0 ? "" : " (text not included)"}`);
}
