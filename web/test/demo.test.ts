// The ways that an operator takes through the page, on a small demo.
import assert from "node:assert/strict";
import { test } from "node:test";
import type { Page } from "playwright-core";
import type { Diagnosis } from "../src/doctor.ts";
import { browse, downloadedCsv, drawnGraph, link, mapOf, region, settled, tile } from "./browser.ts";
import { startKiln } from "./kiln.ts";

const GPUS = 256;
const demo = await startKiln("demo", "--gpus", String(GPUS), "--history", "1h", "--self-metrics-interval", "1s");
const explore = (fields: Record<string, string>) => `${demo.url}/#/explore?${new URLSearchParams(fields).toString()}`;
const picture = (page: Page) => page.locator(".map canvas").evaluate((canvas: HTMLCanvasElement) => canvas.toDataURL());

test("from the fleet to a finding to its graph", () =>
  browse(demo.url, async (page) => {
    await mapOf(page, GPUS);
    assert.ok(demo.output().endsWith(`open ${demo.url}\n`), demo.output());
    await link(region(page, "Findings"), /Hung/).click();
    await page.getByRole("heading", { name: "Hung" }).waitFor();
    await drawnGraph(region(page, "Evidence"));
    await drawnGraph(region(page, "Utilization"));
    const evidence = await region(page, "Evidence").innerText();
    assert.match(evidence, /DCGM_FI_DEV_POWER_USAGE.*Looks busy but does no work.*GPU \d, the odd one out/s);

    await page.reload();
    await drawnGraph(region(page, "Evidence"));
    assert.equal(await region(page, "Evidence").innerText(), evidence);

    await link(page, "Open in Explore").click();
    await drawnGraph(region(page, "Answer"));
    assert.match(await region(page, "Answer").innerText(), /8 series/);
  }));

test("every kind of finding opens on a graph", () =>
  browse(`${demo.url}/#/findings`, async (page) => {
    await link(region(page, "Ranked findings"), "Hung").waitFor();
    const links = await page
      .locator("td a.strong")
      .evaluateAll((all: HTMLAnchorElement[]) => all.map((a) => [a.text, a.href]));
    const byTitle = new Map(
      links.map(([title = "", href = ""]) => [title.replace(/ \(.*/, ""), [title, href] as const]),
    );
    assert.ok(byTitle.size >= 15, [...byTitle.keys()].join());
    for (const [kind, [title, href]] of byTitle) {
      await page.goto(href);
      await page.getByRole("heading", { name: title, exact: true }).waitFor();
      await drawnGraph(region(page, "Evidence"));
      const text = await page.locator("main").innerText();
      assert.doesNotMatch(text, /NaN|undefined|null/);
      if (kind === "Straggler") assert.match(text, /Its peers/);
      if (kind === "Memory leak") assert.match(text, /Its trend/);
    }
  }));

test("the map does not wait for the doctor, and a drag asks the server for nothing", () =>
  browse(`${demo.url}/#/status`, async (page) => {
    await page.route("**/api/v1/doctor", () => undefined);
    await link(page, "Fleet").click();
    await mapOf(page, GPUS);
    await page.getByText("The doctor is examining").waitFor();
    await page.route("**/api/v1/fleet", () => undefined);
    const now = await picture(page);
    assert.equal(await tile(page, "GPUs reporting").innerText(), String(GPUS - 1));

    const { x, y, width } = (await page.getByRole("slider").boundingBox()) ?? assert.fail();
    await page.mouse.move(x + width - 3, y + 9);
    await page.mouse.down();
    await page.mouse.move(x + width / 10, y + 9, { steps: 4 });
    assert.notEqual(await picture(page), now);
    assert.equal(await tile(page, "GPUs reporting").innerText(), String(GPUS));
    await page.mouse.up();

    await page.waitForURL(/at=\d+/);
    await page.unroute("**/api/v1/fleet");
    await page.reload();
    await page.getByRole("button", { name: "Back to live" }).waitFor();
    assert.equal(await tile(page, "GPUs reporting").innerText(), String(GPUS));
  }));

test("the fleet follows the feed", () =>
  browse(demo.url, async (page) => {
    const first = await page.locator(".clock strong").innerText();
    await page.locator(".clock", { hasText: "Live", hasNotText: first }).waitFor();
  }));

test("by keyboard from a cell to its GPU, its job and their rooflines", () =>
  browse(`${demo.url}/#/fleet?signal=power`, async (page) => {
    await page.getByLabel("Group by").focus();
    await page.keyboard.press("ArrowDown");
    await page.waitForURL(/signal=power&group=host/);
    await link(page, /^gpu-node- ?00000/).waitFor();
    for (const key of ["Tab", "ArrowRight", "ArrowRight"]) await page.keyboard.press(key);
    assert.match(await page.locator(".map .tip").innerText(), /^gpu-node-00000 GPU 2\s+Power \d+ W/);
    await page.keyboard.press("Enter");

    await page.getByRole("heading", { name: "gpu-node-00000 GPU 2" }).waitFor();
    await drawnGraph(region(page, "Temperature"));
    await region(page, "Roofline").locator("circle.own").waitFor();
    await link(page, /^(train|serve)-/).press("Enter");
    await region(page, "Roofline").locator("circle.other").first().waitFor();
    await settled(page);
    assert.match(await region(page, "Roofline").innerText(), /Nearest roof\s+(tensor|memory), at \d/);
    assert.equal(Math.floor(Number(await tile(page, "GPU-hours").innerText())), 8);
  }));

test("a mistyped query is marked, and a corrected one is answered", () =>
  browse(explore({}), async (page) => {
    const editor = page.getByRole("textbox", { name: "PromQL query" });
    await editor.fill("avg by (region) (avg_ovr_time(DCGM_FI_DEV_GPU_UTIL[5m]))");
    assert.equal(await page.locator(".cm-lintRange-error").innerText(), "avg_ovr_time");
    await editor.press("Enter");
    assert.match(await page.getByRole("alert").innerText(), /unknown function.*avg_ovr_time/);

    await editor.fill("avg by (region) (avg_over_time(DCGM_FI_DEV_GPU_");
    await editor.pressSequentially("UT");
    await page.getByRole("option", { name: "DCGM_FI_DEV_GPU_UTIL" }).click();
    await editor.pressSequentially("[5m]))");
    await editor.press("Enter");
    await drawnGraph(region(page, "Answer"));
    await page.locator(".cm-lintRange-error").waitFor({ state: "detached" });
    assert.equal(await page.getByRole("alert").count(), 0);
    assert.match(await region(page, "Answer").innerText(), /region="eu-west"/);
    assert.ok(Number((await tile(page, "Samples scanned").innerText()).replaceAll(",", "")) > 0.99 * GPUS * 3600);
    assert.match(
      await region(page, "What the answer took").innerText(),
      /Time\s+[\d.]+ m?s.*Tier.*warm.*Back end\s+CPU/s,
    );

    await page.goBack();
    await page.getByRole("alert").waitFor();
  }));

test("zooming ends at the raw samples", () => {
  const query = 'DCGM_FI_DEV_POWER_USAGE{Hostname="gpu-node-00030", gpu="0"}';
  return browse(explore({ query, range: "1800" }), async (page) => {
    await drawnGraph(region(page, "Answer"));
    const { x, y } = (await page.locator(".u-over").boundingBox()) ?? assert.fail();
    await page.mouse.move(x + 400, y + 50);
    await page.mouse.down();
    await page.mouse.move(x + 440, y + 50, { steps: 3 });
    await page.mouse.up();
    await page.getByText("1 series, raw samples").waitFor();

    const params = new URLSearchParams(page.url().split("?")[1]);
    const raw = new URLSearchParams({
      query: `${query}[${Math.round(1000 * Number(params.get("range")))}ms]`,
      time: params.get("end") ?? "",
    });
    const response = await fetch(`${demo.url}/api/v1/query`, { method: "POST", body: raw });
    const { data } = (await response.json()) as { data: { result: [{ values: [number, string][] }] } };
    const stored = data.result[0].values.map(([, value]) => value);
    assert.ok(stored.length > 40 && stored.length < 70, String(stored.length));
    await link(page, "Table").press("Enter");
    await page.getByRole("table").waitFor();
    assert.equal(await page.locator(":focus").innerText(), "Table");
    assert.deepEqual(await page.locator("td:last-child").allInnerTexts(), stored);
  });
});

test("an alert's link opens Explore", () =>
  browse(`${demo.url}/graph?g0.expr=6+*+7&g0.tab=1`, async (page) => {
    await page.getByRole("cell", { name: "42", exact: true }).waitFor();
    assert.equal(page.url(), explore({ query: "6 * 7", tab: "table" }));
  }));

test("the cost by tenant is the doctor's", async () => {
  const end = Math.floor(Date.now() / 1000) - 60;
  const response = await fetch(`${demo.url}/api/v1/doctor?start=${end - 1800}&end=${end}`);
  const { usage } = ((await response.json()) as { data: Diagnosis }).data;
  await browse(`${demo.url}/#/cost?range=1800&end=${end}`, async (page) => {
    const [titles, ...rows] = (await downloadedCsv(page)).trim().split("\r\n");
    assert.match(titles ?? "", /^tenant,gpu_hours,cost,/);
    assert.ok(rows.length > 3);
    const expected = usage.tenant.map(({ name, cost }) => [name, Number(cost.toFixed(6))]);
    assert.deepEqual(
      rows.map((row) => row.split(",")).map(([name, , cost]) => [name, Number(cost)]),
      expected,
    );
  });
});

test("the theme follows the system until it is chosen", () =>
  browse(`${demo.url}/#/status`, async (page) => {
    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    await drawnGraph(region(page, "Samples stored a second"));
    const light = await background();
    await page.emulateMedia({ colorScheme: "dark" });
    await page.getByRole("button", { name: "Light" }).waitFor();
    assert.notEqual(await background(), light);
    await page.getByRole("button", { name: "Light" }).click();
    await page.reload();
    assert.equal(await background(), light);
  }));
