// The routes that serve the page, without a browser.
import assert from "node:assert/strict";
import { test } from "node:test";
import type { Fleet, GpuCell } from "../src/fleet.ts";
import { type Event, samples, startKiln } from "./kiln.ts";

const END = 1_700_000_000;
const kiln = await startKiln("serve");

// Each test has its own GPUs, under the label `case`.
const write = (name: string, events: Event[]) => kiln.write(events.map((event) => ({ ...event, case: name })));

async function ask(name: string, query = ""): Promise<Fleet> {
  const response = await fetch(`${kiln.url}/api/v1/fleet?match[]={case="${name}"}&${query}`);
  const text = await response.text();
  assert.equal(response.status, 200, text);
  return (JSON.parse(text) as { data: Fleet }).data;
}

const cellsOf = (fleet: Fleet) => fleet.groups.flatMap(({ cells }) => cells) as GpuCell[];

function assertNear(actual: (number | null)[] | undefined, expected: number[]): void {
  const isNear = expected.every((value, i) => Math.abs((actual?.[i] ?? NaN) - value) <= 0.006 * value);
  assert.ok(isNear && actual?.length === expected.length, `${String(actual)} is not ${String(expected)}`);
}

test("cells and totals are those of the raw samples, however they are grouped and merged", async () => {
  let seed = 1;
  const random = (below: number) => (seed = (seed * 48_271) % 2_147_483_647) % below;
  const mean = (values: number[]) => values.reduce((sum, value) => sum + value) / values.length;
  const steps = [0, 1, 2, 3];
  const gpus = Array.from({ length: 150 }, (_, i) => ({
    host: `n${100 + (i >> 2)}`,
    region: `r${random(3)}`,
    job: `j${random(40)}`,
    gpu: i % 4,
    watts: Array.from({ length: 20 }, () => 60 + random(600)),
  }));
  await write(
    "random",
    gpus.flatMap(({ watts, job, ...labels }) =>
      samples(END, 20, 1, (i) => ({ ...labels, hpc_job: job, DCGM_FI_DEV_POWER_USAGE: watts[i] ?? 0 })),
    ),
  );
  const meanOf = ({ watts }: (typeof gpus)[number], step: number) => mean(watts.slice(5 * step, 5 * step + 5));
  const merges = {
    mean,
    min: (values: number[]) => Math.min(...values),
    max: (values: number[]) => Math.max(...values),
  };

  for (const group of ["region", "host", "job"] as const) {
    for (const cells of [1, 7, 40, 149, 4096]) {
      for (const [name, merge] of Object.entries(merges)) {
        const fleet = await ask("random", `signal=power&steps=4&group=${group}&cells=${cells}&merge=${name}`);
        assert.deepEqual([fleet.gpus, fleet.start, fleet.step, fleet.end], [150, END - 20, 5, END]);
        assert.ok(cellsOf(fleet).length <= cells);
        assert.equal(
          cellsOf(fleet).reduce((sum, cell) => sum + cell.gpus, 0),
          150,
        );
        assertNear(
          fleet.totals.power_watts,
          steps.map((step) => 150 * mean(gpus.map((gpu) => meanOf(gpu, step)))),
        );
        for (const { name: first, last_name: last, cells: own } of fleet.groups) {
          const members = gpus.filter((gpu) => gpu[group] >= first && gpu[group] <= last);
          if (name === "mean" && cells <= 40)
            assert.equal((await ask("random", `${group}=${first}&${group}=${last}`)).gpus, members.length);
          for (const cell of own) {
            const merged = members.splice(0, cell.gpus);
            assertNear(
              cell.values,
              steps.map((step) => merge(merged.map((gpu) => meanOf(gpu, step)))),
            );
          }
        }
      }
    }
  }
});

test("a GPU counts once across pods, and belongs to the job of the time asked for", async () => {
  const owner = (i: number) => ({ exported_pod: i < 6 ? "alpha-worker-0" : "beta-worker-3", exported_namespace: "ml" });
  await write(
    "pods",
    samples(END, 12, 10, (i) => ({
      UUID: "GPU-1",
      Hostname: "n1",
      gpu: 0,
      ...owner(i),
      DCGM_FI_DEV_GPU_UTIL: i < 6 ? 20 : 80,
    })),
  );
  const whole = await ask("pods", "steps=4&group=job");
  assert.deepEqual([whole.gpus, whole.groups[0]?.name, cellsOf(whole)[0]?.tenant], [1, "beta", "ml"]);
  assert.deepEqual(cellsOf(whole)[0]?.values, [20, 20, 80, 80]);
  assert.equal(whole.query, 'DCGM_FI_DEV_GPU_UTIL{UUID="GPU-1"}');
  assert.equal((await ask("pods", `steps=4&group=job&at=${END - 100}`)).groups[0]?.name, "alpha");
  const alpha = await ask("pods", "steps=1&job=alpha");
  assert.deepEqual([alpha.end, cellsOf(alpha)[0]?.values], [END - 60, [20]]);
  assert.equal((await ask("pods", "job=alph")).gpus, 0);
  assert.equal((await ask("pods", "job=")).gpus, 0);
});

test("MIG slices are one card: power once, memory added, activity by size", async () => {
  const slice = (id: number, profile: string, active: number) => ({
    timestamp: END,
    UUID: "GPU-2",
    gpu: 0,
    GPU_I_ID: String(id),
    GPU_I_PROFILE: profile,
    hpc_job: `job${id}`,
    DCGM_FI_PROF_GR_ENGINE_ACTIVE: active,
    DCGM_FI_DEV_POWER_USAGE: 300,
    DCGM_FI_DEV_FB_USED: 1000 * id,
  });
  await write("mig", [slice(1, "1g.10gb", 0.2), slice(2, "3g.40gb", 1)]);
  const fleet = await ask("mig");
  assert.deepEqual(fleet.totals, { gpus: [1], utilization_percent: [80], power_watts: [300] });
  assert.deepEqual([cellsOf(fleet)[0]?.values, cellsOf(fleet)[0]?.job], [[80], "job2"]);
  assert.deepEqual(cellsOf(await ask("mig", "signal=memory_used"))[0]?.values, [3000]);
});

test("other exporters' names and units, blanks, reasons of clock events, and any metric", async () => {
  const dcgm = { Hostname: "c", gpu: 0, DCGM_FI_DEV_GPU_UTIL: 10, loss: -0.00125 };
  await write("mixed", [
    { timestamp: END, instance: "a:9835", uuid: "77", nvidia_smi_utilization_gpu_ratio: 0.5 },
    { timestamp: END, instance: "a:9835", uuid: "77", name: "NVIDIA L4", nvidia_smi_gpu_info: 1 },
    { timestamp: END, hostname: "b", gpu_id: 3, gpu_gfx_activity: 30 },
    ...samples(END, 4, 1, (i) => ({
      ...dcgm,
      ...(i === 1 && { DCGM_FI_DEV_GPU_UTIL: 0x7ffffff2 }),
      DCGM_FI_DEV_CLOCKS_EVENT_REASONS: i === 0 ? 4 : 1,
    })),
  ]);
  const values = async (query: string) =>
    cellsOf(await ask("mixed", `steps=1&${query}`)).map((cell) => [cell.host, ...cell.values]);
  assert.deepEqual(await values(""), [
    ["a", 50],
    ["b", 30],
    ["c", 10],
  ]);
  assert.deepEqual(await values("model=NVIDIA L4"), [["a", 50]]);
  assert.deepEqual(await values("signal=capped&host=c"), [["c", 25]]);
  assert.deepEqual(await values("signal=loss"), [
    ["a", null],
    ["b", null],
    ["c", -0.00125],
  ]);
});

test("a slow scrape leaves no holes, and a GPU that went silent does", async () => {
  const gpu = (index: number) => () => ({ gpu: index, DCGM_FI_DEV_GPU_UTIL: 40 });
  await write("gaps", [
    ...samples(END, 21, 30, gpu(0)),
    ...samples(END - 25, 20, 30, gpu(1)),
    ...samples(END - 300, 11, 30, gpu(2)),
  ]);
  const fleet = await ask("gaps");
  const [first, second, silent] = cellsOf(fleet).map(({ values }) => values);
  assert.equal(fleet.step, 6);
  assert.deepEqual([...new Set([...(first ?? []), ...(second?.slice(1) ?? [])])], [40]);
  assert.deepEqual([silent?.[45], silent?.[55], fleet.totals.gpus[45], fleet.totals.gpus.at(-1)], [40, null, 3, 2]);
  assert.equal((await ask("gaps", "range=200")).gpus, 2);
  assert.equal((await ask("gaps", `end=${END}&range=0.001`)).gpus, 1);
  assert.deepEqual((await ask("gaps", "end=0")).groups, []);
});

test("a bad parameter is named", async () => {
  const queries = [
    "group=rack",
    "merge=sum",
    "steps=0",
    "steps=1000",
    "cells=16385",
    "range=0",
    "range=1e14",
    "end=1e15",
    "at=x",
    "job=a&job=b&job=c",
  ];
  for (const query of queries) {
    const response = await fetch(`${kiln.url}/api/v1/fleet?${query}`);
    assert.equal(response.status, 400, query);
    assert.match(((await response.json()) as { error: string }).error, new RegExp(`"${query.split("=")[0] ?? ""}"`));
  }
});

test("a query is checked without being run", async () => {
  const check = async (query: string) => {
    const response = await fetch(`${kiln.url}/api/v1/check_query?${new URLSearchParams({ query }).toString()}`);
    return ((await response.json()) as { data: { error?: string } }).data;
  };
  assert.deepEqual(await check('up{a="b"} # comment'), { range_vector: false, selector: true });
  assert.deepEqual(await check("up offset 5m"), { range_vector: false, selector: false });
  assert.deepEqual(await check("up[5m]"), { range_vector: true, selector: false });
  assert.match((await check("sum(up")).error ?? "", /^1:7: /);
});

test("the page's files come gzipped or plain, under a strict policy, and only when they have changed", async () => {
  const index = await fetch(kiln.url);
  const assets = [...(await index.text()).matchAll(/"(assets\/.+?)"/g)].map(([, path]) => path ?? "");
  assert.equal(assets.length, 3);
  assert.equal(index.headers.get("Cache-Control"), "no-cache");
  for (const path of ["", ...assets]) {
    const get = (headers: Record<string, string>) => fetch(`${kiln.url}/${path}`, { headers });
    const [plain, gzipped] = [await get({ "Accept-Encoding": "identity" }), await get({ "Accept-Encoding": "gzip" })];
    assert.deepEqual(
      [plain, gzipped].map(({ headers }) => headers.get("Content-Encoding")),
      [null, "gzip"],
    );
    assert.equal(await gzipped.text(), await plain.text());
    assert.match(plain.headers.get("Content-Security-Policy") ?? "", /^default-src 'none'; script-src 'self';/);
    assert.equal((await get({ "If-None-Match": plain.headers.get("ETag") ?? "" })).status, 304);
    assert.equal((await get({ "If-None-Match": '"other"' })).status, 200);
  }
  assert.equal((await fetch(`${kiln.url}/assets/index.html`)).status, 404);
});
