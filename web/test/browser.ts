// One Chromium for a file's tests. Without one they are skipped, or in CI they fail.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { after } from "node:test";
import { type Locator, type Page, chromium } from "playwright-core";
import { ROOT } from "./kiln.ts";

const SKIPPED = 77;

const folders = [
  resolve(ROOT, process.env.KILN_PEERS || ".cache/peers", "bin"),
  ...(process.env.PATH ?? "").split(delimiter),
];
const executablePath = folders
  .flatMap((folder) => ["chromium", "google-chrome"].map((name) => join(folder, name)))
  .find(existsSync);
if (executablePath === undefined) {
  console.error("needs chromium on PATH or among the peers: run `tools/peers chromium`");
  process.exit(process.env.CI === "true" ? 1 : SKIPPED);
}

const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
after(() => browser.close());

/** Fails on any error in the console, and on a request to another server. `allowed` lists HTTP statuses to expect. */
export async function browse(
  url: string,
  visit: (page: Page) => Promise<void>,
  allowed: (number | string)[] = [],
): Promise<void> {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, timezoneId: "UTC" });
  page.setDefaultTimeout(90_000);
  const faults: string[] = [];
  page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
  page.on("console", (message) => {
    const isAllowed = allowed.some((status) => new RegExp(`^Failed to load resource.*${status}`).test(message.text()));
    if (["error", "warning"].includes(message.type()) && !isAllowed) faults.push(message.text());
  });
  page.on("request", (request) => {
    if (new URL(request.url()).origin !== new URL(url).origin) faults.push(`asked for ${request.url()}`);
  });
  try {
    await page.goto(url);
    await visit(page);
  } finally {
    await page.context().close();
    assert.deepEqual(faults, []);
  }
}

export const region = (page: Page, name: string): Locator => page.getByRole("region", { name, exact: true });
export const link = (within: Page | Locator, name: string | RegExp): Locator =>
  within.getByRole("link", { name, exact: true }).first();
export const tile = (page: Page, label: string): Locator => page.locator(".tile", { hasText: label }).locator("strong");
export const mapOf = (page: Page, cells: number): Promise<void> =>
  page.locator(`canvas[data-cells="${cells}"]`).waitFor();

/** Until nothing is loading. Something must have been. */
export async function settled(page: Page): Promise<void> {
  await page.locator(".loading").first().waitFor({ state: "detached" });
}

/** Until a graph is there whose canvas has a coloured line, as its grid and labels have not. */
export async function drawnGraph(within: Locator): Promise<void> {
  const canvas = await within.locator(".plot canvas").first().elementHandle();
  await within.page().waitForFunction((element) => {
    const { width, height } = element as HTMLCanvasElement;
    const pixels =
      (element as HTMLCanvasElement).getContext("2d")?.getImageData(0, 0, width || 1, height || 1).data ?? [];
    return pixels.some(
      (red, i) => i % 4 === 0 && (pixels[i + 3] ?? 0) > 100 && Math.abs(red - (pixels[i + 2] ?? 0)) > 100,
    );
  }, canvas);
}

export async function downloadedCsv(page: Page): Promise<string> {
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("button", { name: "Download CSV" }).click(),
  ]);
  return readFileSync(await download.path(), "utf8");
}
