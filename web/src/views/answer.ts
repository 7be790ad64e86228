// Shows what a query gave, and what it took.
import { chart } from "../chart.ts";
import type { CsvField } from "../csv.ts";
import { type Child, h } from "../dom.ts";
import { UNKNOWN, duration, number, seriesName, share, si, time } from "../format.ts";
import { type Sample, type Series, type Stats, align, shortNames } from "../query.ts";
import { type Column, table, tile } from "../widgets.ts";

export function statsTiles({ samples, timings, tiers, backends }: Stats): HTMLElement {
  const scanned = samples.totalQueryableSamples;
  const seconds = timings.evalTotalTime;
  const used = Object.entries(tiers).filter(([, work]) => work.samples > 0);
  const shares = used.map(([name, work]) => `${name} ${share(work.samples / scanned)}`);
  const devices = Object.keys(backends).map((name) => (name === "cuda" ? "GPU" : name.toUpperCase()));
  const scans = Object.entries(backends).map(([name, work]) => `${name} scanned for ${duration(work.seconds)}`);
  return h(
    "section",
    { class: "tiles small", "aria-label": "What the answer took" },
    tile("Samples scanned", number(scanned), scanned > 0 && `${si(scanned / seconds)} a second`),
    tile("Time", duration(seconds), "in the server, with no cache"),
    tile("Tier", used.map(([name]) => name).join(" + ") || UNKNOWN, shares.join(", ")),
    tile("Back end", devices.join(" + ") || UNKNOWN, scans.join(", ")),
  );
}

export interface GraphOptions {
  span: [number, number] | undefined;
  /** Undefined for raw samples. */
  step: number | undefined;
  zoom: (start: number, end: number) => void;
}

export function graph(series: Series[], { span, step, zoom }: GraphOptions): HTMLElement {
  const { times, values } = align(series, step);
  const lines = shortNames(series).map((label, i) => ({ label, values: values[i] ?? [] }));
  return chart({
    title: "The query's graph",
    times,
    lines,
    span,
    zoom,
    height: 360,
    showsPoints: step === undefined,
    legend: "list",
  });
}

interface Row {
  series: Series;
  sample: Sample;
}

const rowsOf = (all: Series[]): Row[] => all.flatMap((series) => series.values.map((sample) => ({ series, sample })));

export function samplesTable(series: Series[]): Child {
  const columns: Column<Row>[] = [
    { title: "Series", class: "wide", cell: (row) => h("code", {}, seriesName(row.series.metric)) },
    { title: "Time", class: "number", cell: ({ sample }) => time(sample[0], "millisecond") },
    { title: "Value", class: "number", cell: ({ sample }) => sample[1] },
  ];
  return table(columns, rowsOf(series));
}

export function samplesCsv(series: Series[]): CsvField[][] {
  const names = [...new Set(series.flatMap(({ metric }) => Object.keys(metric)))].sort();
  const rows = rowsOf(series).map(({ series: { metric }, sample: [seconds, text] }) => [
    new Date(Math.round(seconds * 1000)).toISOString(),
    ...names.map((name) => (Object.hasOwn(metric, name) ? (metric[name] ?? "") : "")),
    text !== "" && Number.isFinite(Number(text)) ? Number(text) : text,
  ]);
  return [["timestamp", ...names, "value"], ...rows];
}
