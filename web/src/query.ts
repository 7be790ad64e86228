// What the query routes give, and how that becomes lines.
import type { Line } from "./chart.ts";
import { seriesName } from "./format.ts";

export type Labels = Record<string, string>;
export type Sample = [time: number, value: string];

export interface Series {
  metric: Labels;
  values: Sample[];
}

interface Work {
  samples: number;
  seconds: number;
}

export interface Stats {
  timings: { evalTotalTime: number };
  samples: { totalQueryableSamples: number };
  tiers: Record<string, Work>;
  backends: Record<string, Work>;
}

export type QueryData = { stats?: Stats } & (
  | { resultType: "matrix"; result: Series[] }
  | { resultType: "vector"; result: { metric: Labels; value: Sample }[] }
  | { resultType: "scalar" | "string"; result: Sample }
);

export function seriesOf(data: QueryData): Series[] {
  if (data.resultType === "matrix") return data.result;
  if (data.resultType === "vector") return data.result.map(({ metric, value }) => ({ metric, values: [value] }));
  return [{ metric: {}, values: [data.result] }];
}

const STEPS = [0.001, 0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600];

/** A round step that gives at most `points`. */
export function stepFor(range: number, points: number): number {
  return STEPS.find((step) => step * points >= range) ?? Math.ceil(range / points / 3600) * 3600;
}

/** Names each series by the labels in which they differ. */
export function shortNames(all: Series[]): string[] {
  const [first] = all;
  const isShared = (name: string) => all.length > 1 && all.every(({ metric }) => metric[name] === first?.metric[name]);
  return all.map(({ metric }) =>
    seriesName(Object.fromEntries(Object.entries(metric).filter(([name]) => !isShared(name)))),
  );
}

/** The first series. Raw samples have times of their own, and a graph has a place for each series at each time. */
export function drawable(all: Series[]): Series[] {
  const PLACES_MAX = 4e6;
  let samples = 0;
  return all.filter(({ values }, i) => (samples += values.length) * (i + 1) <= PLACES_MAX || i === 0);
}

/** Puts series on shared times. With `step`, a step that a series lacks breaks its line. */
export function align(all: Series[], step?: number): { times: number[]; values: Line["values"][] } {
  const seen = new Set(all.flatMap(({ values }) => values.map(([time]) => time)));
  const times = [...seen]
    .sort((a, b) => a - b)
    .flatMap((time, i, sorted) => {
      const skips = step !== undefined && (sorted[i + 1] ?? time) - time > 1.5 * step;
      return skips ? [time, time + step] : [time];
    });
  const positions = new Map(times.map((time, i) => [time, i]));
  const values = all.map((series) => {
    const line: Line["values"] = times.map(() => (step === undefined ? undefined : null));
    for (const [time, text] of series.values) {
      const value = Number(text);
      line[positions.get(time) ?? 0] = Number.isFinite(value) ? value : null;
    }
    return line;
  });
  return { times, values };
}
