// The graph and the figures that a finding rests on.
import { post } from "../api.ts";
import { type Line, chart } from "../chart.ts";
import type { Diagnosis, Finding, GpuName } from "../doctor.ts";
import type { Child } from "../dom.ts";
import {
  type Format,
  byteRate,
  celsius,
  duration,
  gpuName,
  mebibytes,
  megahertz,
  number,
  percent,
  share,
  si,
  time,
  watts,
  words,
} from "../format.ts";
import { type Labels, type QueryData, type Series, align, seriesOf, shortNames, stepFor } from "../query.ts";
import { peersFirst } from "../signal_chart.ts";
import { empty } from "../widgets.ts";

const SERIES_MAX = 128;

interface Drawn {
  times: number[];
  lines: Line[];
  span: [number, number];
}

// A figure's name ends in its unit, which the format then shows.
const UNITS: [ending: RegExp, Format][] = [
  [/_mib_per_hour$/, (value) => `${mebibytes(value)} an hour`],
  [/_mib$/, mebibytes],
  [/_watts$/, watts],
  [/_mhz$/, megahertz],
  [/_celsius$/, celsius],
  [/_bytes_per_second$/, byteRate],
];
const SHARES = /^(busy|throttled|change|confidence|\w+_active)$/;

const METRIC_UNITS: [name: RegExp, Format][] = [
  [/^DCGM_FI_DEV_(POWER_USAGE|POWER_MGMT)/, watts],
  [/^DCGM_FI_DEV_\w+_CLOCK$/, megahertz],
  [/^DCGM_FI_DEV_FB_/, mebibytes],
  [/^DCGM_FI_DEV_\w+_UTIL$/, percent],
  [/^DCGM_FI_PROF_\w+_ACTIVE$/, share],
  [/^DCGM_FI_PROF_\w+_BYTES$/, byteRate],
];

export function figuresOf({ evidence }: Finding): [string, string][] {
  return Object.entries(evidence).map(([name, value]) => {
    if (name === "seconds_left") return ["Time left", duration(value)];
    if (name === "last_seen") return ["Last seen", time(value, "second")];
    if (name === "speed_of_peers") return ["Speed", `${share(value)} of its peers'`];
    if (name === "before" || name === "after") return [words(name), si(value)];
    const [ending, format] = UNITS.find(([pattern]) => pattern.test(name)) ?? ["", SHARES.test(name) ? share : number];
    return [words(name.replace(ending, "").replace("peers_", "peers'_")), format(value)];
  });
}

/** The finding, and enough around it to see what changed. */
export function windowOf({ start, end }: Finding, { asOf, bin_seconds: bin }: Diagnosis): [number, number] {
  const margin = Math.max((end - start) / 2, 10 * (bin ?? 60));
  return [Math.floor(start - margin), Math.max(Math.min(Math.ceil(end + margin), asOf), end)];
}

/** How a GPU's line is drawn in the graphs of a finding. */
export function roleIn(finding: Finding, isIt: (gpu: GpuName) => boolean): Line["role"] {
  if (!finding.gpus.some(isIt)) return finding.gpus.length > 0 ? "peer" : undefined;
  return finding.gpus.length === 1 || (finding.suspect && isIt(finding.suspect)) ? "suspect" : "member";
}

function isOf(labels: Labels, { host, gpu, uuid }: GpuName): boolean {
  const values = Object.values(labels);
  if (uuid && values.includes(uuid)) return true;
  if (Object.keys(labels).some((name) => /uuid$/i.test(name)) && uuid) return false;
  const isOnHost = !host || values.some((value) => value === host || value.startsWith(`${host}:`));
  return isOnHost && (!gpu || values.includes(gpu));
}

// Adds a leak's trend, which goes on until the card is full if that is in sight.
function withTrend(drawn: Drawn, { start, end, ongoing, evidence }: Finding): Drawn {
  const { growth_mib_per_hour: growth, memory_used_mib: used, memory_total_mib: total, seconds_left: left } = evidence;
  if (growth === undefined || used === undefined) return drawn;
  const until = end + (ongoing ? Math.min(left ?? 0, 3 * (end - start)) : 0);
  const times = until > drawn.span[1] ? [...drawn.times, until] : drawn.times;
  const guide = (values: Line["values"]): Line => ({
    label: "Its trend, and the card's memory",
    role: "guide",
    values,
  });
  const guides = [guide(times.map((at) => (at >= start && at <= until ? used + (growth * (at - end)) / 3600 : null)))];
  if (total !== undefined) guides.push(guide(times.map(() => total)));
  const lines = drawn.lines.map((line) => ({ ...line, values: times.map((_, i) => line.values[i] ?? null) }));
  return { times, lines: [...guides, ...lines], span: [drawn.span[0], Math.max(until, drawn.span[1])] };
}

// A regression's query holds each result until the next, so a series whose labels gave way would seem to go on.
function whileCurrent({ metric, values }: Series, { start, changed_labels: changes = [] }: Finding): Series {
  const gaveWay = changes.some(({ label, before }) => (metric[label] ?? "") === before);
  return { metric, values: values.filter(([at]) => !gaveWay || at < start) };
}

export const metricOf = ({ query }: Finding): string => /([\w:]+)(\{|\[|$)/.exec(query)?.[1] ?? "";

export async function evidenceChart(finding: Finding, span: [number, number], signal: AbortSignal): Promise<Child> {
  if (!finding.query) return empty("No series shows this finding.");
  const [start, end] = span;
  const step = stepFor(end - start, 400);
  const fields = { query: finding.query, start, end, step, limit: SERIES_MAX };
  const { data } = await post<QueryData>("query_range", fields, signal);
  const series = seriesOf(data).map((one) => whileCurrent(one, finding));
  if (series.length === 0) return empty("Its series have no samples in this time.");

  const { times, values } = align(series, step);
  const names = shortNames(series);
  const lines = series.map(({ metric }, i): Line => {
    const gpu = finding.gpus.find((one) => isOf(metric, one));
    const role = roleIn(finding, (one) => isOf(metric, one));
    const odd = role === "suspect" && finding.gpus.length > 1 ? ", the odd one out" : "";
    return { label: gpu ? gpuName(gpu) + odd : (names[i] ?? ""), values: values[i] ?? [], role };
  });
  const name = metricOf(finding);
  return chart({
    title: `Evidence: ${name}`,
    ...withTrend({ times, lines: peersFirst(lines), span }, finding),
    format: METRIC_UNITS.find(([pattern]) => pattern.test(name))?.[1],
    band: [finding.start, finding.end],
    height: 320,
    startsAtZero: true,
    legend: "row",
  });
}
