// The page on servers that are empty, large, gone, behind a proxy, or full of awkward names.
import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { after, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { browse, downloadedCsv, drawnGraph, link, mapOf, region, settled, tile } from "./browser.ts";
import { samples, scratchFolder, startKiln } from "./kiln.ts";

const END = 1_700_000_000;

test("an empty server shows how to send data, notices it, and tells when it is gone", async () => {
  const kiln = await startKiln("serve");
  await browse(
    `${kiln.url}/#/findings`,
    async (page) => {
      await page.getByRole("heading", { name: "No GPUs here" }).waitFor();
      await link(page, "Fleet").click();
      const [, url = "", body] = /curl (\S+).*'(.*)'/s.exec(await region(page, "Send one event").innerText()) ?? [];
      assert.equal(
        (await fetch(url, { method: "POST", body, headers: { "Content-Type": "application/json" } })).status,
        204,
      );
      await mapOf(page, 1);
      assert.equal(await tile(page, "Power").innerText(), "612 W");

      await page.getByLabel("Colour by").selectOption("temperature");
      await page.getByText("No GPU reports DCGM_FI_DEV_GPU_TEMP.").waitFor();
      await kiln.stop();
      await page.getByText("Not updating").waitFor();
      assert.match(await page.getByRole("alert").first().innerText(), /Kiln cannot be reached/);
    },
    ["net::ERR_"],
  );
});

test("markup, quotes and formulas in labels stay text", async () => {
  const markup = (name: string) => `<img src=x onerror=alert(1)>${name}"\\'&amp;#?=`;
  const tenant = '=HYPERLINK("x"),<b>é</b>';
  const labels = {
    Hostname: markup("host"),
    hpc_job: markup("job"),
    region: markup("region"),
    modelName: markup("model"),
    tenant,
  };
  const kiln = await startKiln("serve");
  await kiln.write(
    samples(END, 40, 30, (i) => ({
      ...labels,
      gpu: 0,
      DCGM_FI_DEV_GPU_UTIL: 0,
      DCGM_FI_DEV_POWER_USAGE: 70 + (i % 3),
    })),
  );

  await browse(kiln.url, async (page) => {
    async function shows(...texts: string[]): Promise<void> {
      for (const text of texts) await page.locator("main", { hasText: text }).waitFor();
      await settled(page);
      assert.equal(await page.locator("img, main b:not(.chip b)").count(), 0);
      assert.equal(await page.getByRole("alert").count(), 0);
    }
    await mapOf(page, 1);
    await page.getByText(/^Newest data, .* old$/).waitFor();
    await page.locator(".map canvas").hover({ position: { x: 9, y: 30 } });
    await shows(labels.region, labels.modelName, tenant);
    await page.locator(".map a").click();
    await page.getByRole("link", { name: `Remove the filter ${labels.region}` }).waitFor();
    await mapOf(page, 1);

    await link(region(page, "Findings"), /Idle/).click();
    await drawnGraph(region(page, "Evidence"));
    await shows(labels.Hostname, tenant);
    await link(page, `${labels.Hostname} GPU 0`).click();
    await region(page, "Roofline").waitFor();
    await shows(labels.modelName);
    await link(page, labels.hpc_job).click();
    await shows(`A job of ${tenant}`);
    await link(region(page, "Power"), "Explore").click();
    await drawnGraph(region(page, "Answer"));
    await shows(JSON.stringify(labels.Hostname));
    const field = `"'=HYPERLINK(""x""),<b>é</b>"`;
    assert.ok((await downloadedCsv(page)).includes(`,${field},7`));

    await link(page, "Cost").click();
    await region(page, "Cost by tenant").waitFor();
    await shows(tenant);
    assert.ok((await downloadedCsv(page)).includes(`\r\n${field},0.3`));
  });
});

test("the fleet offers the time of GPUs that are older than other series", async () => {
  const kiln = await startKiln("serve");
  await kiln.write([{ timestamp: END, gpu: 0, DCGM_FI_DEV_GPU_UTIL: 5 }, { warmth: 1 }]);
  await browse(kiln.url, async (page) => {
    await link(page, "GPUs last reported at 2023-11-14 22:13. Go there.").click();
    await mapOf(page, 1);
  });
});

test("Explore offers the time of data that is long past", async () => {
  const kiln = await startKiln("serve", "--self-metrics-interval", "100ms");
  await kiln.write(samples(END, 20, 60, (i) => ({ warmth: i })));
  const newest = `${kiln.url}/api/v1/query?query=kiln_newest_sample_timestamp_seconds`;
  while (!(await (await fetch(newest)).text()).includes(`"${END}"`)) await setTimeout(50);
  await browse(`${kiln.url}/#/explore?query=warmth`, async (page) => {
    await link(page, "The newest stored sample is from 2023-11-14 22:13.").click();
    await drawnGraph(region(page, "Answer"));
  });
});

test("cells of a large fleet merge GPUs, and open down to one", async () => {
  const kiln = await startKiln("serve");
  const gpu = (i: number) => ({ Hostname: `n${1000 + (i >> 3)}`, gpu: i % 8, region: `r${(i >> 3) % 2}` });
  await kiln.write(
    Array.from({ length: 9600 }, (_, i) => ({ timestamp: END, ...gpu(i), DCGM_FI_DEV_GPU_UTIL: i === 1 ? 0 : 80 })),
  );
  await browse(kiln.url, async (page) => {
    const hover = () => page.locator(".map canvas").hover({ position: { x: 3, y: 23 } });
    await mapOf(page, 2400);
    assert.equal(await tile(page, "GPUs reporting").innerText(), "9,600");
    await hover();
    await page.locator(".tip", { hasText: /4 GPUs\s*Utilization 60%/ }).waitFor();
    await page.getByLabel("4 GPUs a cell").selectOption("min");
    await page.locator("option:checked", { hasText: "lowest" }).waitFor({ state: "attached" });
    await page.waitForURL(/merge=min/);
    await mapOf(page, 2400);
    await page.locator(".map canvas").click({ position: { x: 3, y: 23 } });
    await mapOf(page, 8);
    assert.equal(await tile(page, "Utilization").innerText(), "70%");
  });
});

test("status shows targets, rules and alerts, also under a proxy's prefix", async () => {
  let kilnUrl = "";
  const proxy = createServer((asked, answer) => {
    const { method, headers, url = "" } = asked;
    if (url === "/exporter") return void answer.setHeader("Content-Type", "text/plain").end("warmth 99\n");
    if (!url.startsWith("/tools/kiln/")) return void answer.writeHead(404).end();
    const onward = request(kilnUrl + url.slice("/tools/kiln".length), { method, headers }, (response) => {
      response.pipe(answer.writeHead(response.statusCode ?? 502, response.headers));
    });
    asked.pipe(onward.on("error", () => answer.destroy()));
  }).listen(0, "127.0.0.1");
  after(() => proxy.close().closeAllConnections());
  await once(proxy, "listening");
  const address = `127.0.0.1:${(proxy.address() as AddressInfo).port}`;

  const folder = scratchFolder();
  const job = (name: string) => ({
    job_name: name,
    metrics_path: `/${name}`,
    static_configs: [{ targets: [address] }],
  });
  const rule = { alert: "TooWarm", expr: "warmth > 90", annotations: { summary: "<b>It is warm</b>" } };
  const global = { scrape_interval: "1s", evaluation_interval: "1s" };
  writeFileSync(join(folder, "rules.yml"), JSON.stringify({ groups: [{ name: "heat", rules: [rule] }] }));
  writeFileSync(
    join(folder, "all.yml"),
    JSON.stringify({ global, rule_files: ["rules.yml"], scrape_configs: ["exporter", "gone"].map(job) }),
  );
  kilnUrl = (await startKiln("serve", "--config.file", join(folder, "all.yml"))).url;

  await browse(`http://${address}/tools/kiln/#/status`, async (page) => {
    await region(page, "Alerts").getByRole("row", { name: "firing TooWarm <b>It is warm</b>" }).waitFor();
    await region(page, "Scrape targets")
      .getByRole("row", { name: /^down .*\/gone.*404/ })
      .waitFor();
    await region(page, "Scrape targets").getByText("1 of 2 are up.").waitFor();
    await region(page, "Tiers")
      .getByRole("row", { name: /^head the newest samples [1-9]/ })
      .waitFor();
    await region(page, "Self-tuning").getByText("write_wait_us").waitFor();
    await link(region(page, "Rules"), "TooWarm").click();
    await link(page, "Table").click();
    await page.getByRole("cell", { name: "99", exact: true }).waitFor();
    await page.getByRole("textbox").fill("");
    await page.getByRole("textbox").pressSequentially("warm");
    await page.getByRole("option", { name: "warmth" }).waitFor();
  });
});
