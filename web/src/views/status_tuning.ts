// What Kiln has chosen for itself, and on what evidence.
import { get } from "../api.ts";
import { type Child, h } from "../dom.ts";
import { type Format, bytes, count, duration, number, share, words } from "../format.ts";
import { badge, bar, facts, table } from "../widgets.ts";

interface Choice {
  value: number;
  pinned: boolean;
  runs: number;
  changes: number;
  evidence: { chosen: string; measured: { setting: string; seconds: number }[] }[];
}

interface Tuning {
  bottleneck: string;
  load: Record<string, number>;
  throttling: string[] | null;
  choices: Record<string, Choice>;
}

const KNOBS: Record<string, [decides: string, Format] | undefined> = {
  crossover_series: ["From how many series a query runs on the GPU", number],
  launch_windows: ["How many windows each GPU thread scans", (value) => (value > 0 ? number(value) : "by size")],
  write_wait_us: ["How long a sync waits for more writers", (value) => `${number(value)} µs`],
  stream_batch_bytes: ["The size of a stream's micro-batches", bytes],
};

function evidenceOf({ runs, changes, evidence: [latest] }: Choice): Child {
  if (runs === 0) return h("span", { class: "muted" }, "nothing measured yet");
  const measured = latest?.measured.map(({ setting, seconds }) => `${setting}: ${duration(seconds)}`) ?? [];
  return [`${count(runs, "run")}, ${count(changes, "change")}`, h("div", { class: "muted" }, measured.join(", "))];
}

export async function tuning(signal: AbortSignal): Promise<Child> {
  const { bottleneck, load, throttling, choices } = await get<Tuning>("status/tuning", signal);
  const loads = Object.entries(load).map(([stage, value]): [string, Child] => [
    `${words(stage)} load`,
    h("span", { class: "load" }, bar(Math.min(value, 1)), share(value)),
  ]);
  const knobs = table<[string, Choice]>(
    [
      {
        title: "Choice",
        class: "wide",
        cell: ([name]) => [KNOBS[name]?.[0], " ", h("code", { class: "muted" }, name)],
      },
      {
        title: "Value",
        class: "number",
        cell: ([name, { value, pinned }]) => [
          pinned && badge("info", "pinned"),
          " ",
          (KNOBS[name]?.[1] ?? number)(value),
        ],
      },
      { title: "Evidence", class: "nowrap", cell: ([, choice]) => evidenceOf(choice) },
    ],
    Object.entries(choices),
  );
  const state = facts([
    ["Bottleneck", badge(bottleneck === "none" ? "good" : "warning", bottleneck)],
    ["Throttled by", throttling?.join(", ")],
    ...loads,
  ]);
  return h("div", { class: "beside" }, knobs, state);
}
