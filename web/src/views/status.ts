// How the server itself is doing. Each panel loads alone, since a token may be allowed only some.
import { get, post, request } from "../api.ts";
import { chart } from "../chart.ts";
import { type Child, h } from "../dom.ts";
import { bytes, duration, known, number, si, time } from "../format.ts";
import type { Visit } from "../location.ts";
import { type QueryData, align, seriesOf } from "../query.ts";
import { bar, card, empty, heading, panel, table, tile } from "../widgets.ts";
import { alerts, rules, targets } from "./status_monitoring.ts";
import { tuning } from "./status_tuning.ts";

const REFRESH_MS = 5000;
const TIERS = { head: "the newest samples", hot: "GPU memory", warm: "RAM", cold: "disk or S3" };

async function about(signal: AbortSignal): Promise<Child> {
  const { kilnVersion } = await get<{ kilnVersion: string }>("status/buildinfo", signal);
  return h("span", { class: "muted" }, `Kiln ${kilnVersion} · as of ${time(Date.now() / 1000, "second")}`);
}

async function tiers(signal: AbortSignal): Promise<Child> {
  const usage = await get<Record<keyof typeof TIERS, { samples: number; bytes: number }>>("status/tiers", signal);
  const rows = Object.entries(TIERS).map(([name, place]) => ({ name, place, ...usage[name as keyof typeof TIERS] }));
  const total = rows.reduce((sum, row) => sum + row.samples, 0);
  return table(
    [
      {
        title: "Tier",
        class: "nowrap",
        cell: ({ name, place }) => [h("strong", {}, name), h("span", { class: "muted" }, ` ${place}`)],
      },
      { title: "", class: "bars", cell: (row) => bar(row.samples / total) },
      { title: "Samples", class: "number", cell: (row) => number(row.samples) },
      { title: "Size", class: "number", cell: (row) => bytes(row.bytes) },
      {
        title: "Bytes a sample",
        class: "number",
        cell: (row) => known(row.samples > 0 ? row.bytes / row.samples : null, number),
      },
    ],
    rows,
  );
}

/** The sum of each of Kiln's own metrics over its labels. */
async function ownMetrics(signal: AbortSignal): Promise<Map<string, number>> {
  const text = await (await request("metrics", { signal })).text();
  const sums = new Map<string, number>();
  for (const [, name = "", value] of text.matchAll(/^(\w+)(?:\{.*\})? (\S+)$/gm)) {
    sums.set(name, (sums.get(name) ?? 0) + Number(value));
  }
  return sums;
}

async function vitals(signal: AbortSignal): Promise<Child> {
  const metrics = await ownMetrics(signal);
  const of = (name: string) => metrics.get(`kiln_${name}`);
  const total = (name: string) => number(of(name) ?? 0);
  const newest = of("newest_sample_timestamp_seconds");
  const lag = of("stream_lag_messages");
  return h(
    "div",
    { class: "tiles" },
    tile(
      "Stored",
      `${si(of("tier_samples") ?? 0)} samples`,
      `${total("series")} series, in ${bytes(of("tier_bytes") ?? 0)}`,
    ),
    tile(
      "Age of the newest sample",
      known(newest, (seconds) => duration(Math.max(Date.now() / 1000 - seconds, 0))),
      newest === undefined ? "nothing is stored yet" : "by this browser's clock",
    ),
    tile(
      "Writes waiting",
      total("writes_waiting"),
      `${total("writes_refused_total")} refused, ${total("ingest_rejected_events_total")} events rejected`,
    ),
    tile(
      "Stream lag",
      known(lag, number),
      lag === undefined ? "no Kafka or Pulsar is read" : "messages not yet stored",
    ),
  );
}

async function ingestRate(signal: AbortSignal): Promise<Child> {
  const step = 10;
  const end = Math.floor(Date.now() / 1000);
  const query = 'sum(irate(kiln_stored_samples_total{job="kiln"}[2m]))';
  const series = seriesOf((await post<QueryData>("query_range", { query, start: end - 900, end, step }, signal)).data);
  if (series.length === 0)
    return empty("No figures yet. They come from Kiln's own series, as --self-metrics-interval stores them.");
  const {
    times,
    values: [values = []],
  } = align(series, step);
  const lines = [{ label: "samples a second", values }];
  return chart({
    title: "Samples stored a second",
    times,
    lines,
    span: [end - 900, end],
    height: 170,
    startsAtZero: true,
  });
}

export function statusView({ signal }: Visit): Child {
  const live = (load: (signal: AbortSignal) => Promise<Child>) =>
    panel(signal, () => load(signal), { refreshMs: REFRESH_MS });
  return [
    heading("Status", undefined, live(about)),
    live(vitals),
    h("div", { class: "halves" }, card("Tiers", live(tiers)), card("Samples stored a second", live(ingestRate))),
    card("Self-tuning", live(tuning)),
    card("Alerts", live(alerts)),
    card("Scrape targets", live(targets)),
    card("Rules", live(rules)),
  ];
}
