// A PromQL editor, and its answer as a graph or a table.
import { type Answer, post } from "../api.ts";
import { type Child, fill, h } from "../dom.ts";
import type { Editor, Verdict } from "../editor.ts";
import { count, duration, time } from "../format.ts";
import { type Span, type Visit, changed, go, here, spanOf } from "../location.ts";
import { mistakeIn } from "../mistake.ts";
import { type QueryData, drawable, seriesOf, stepFor } from "../query.ts";
import { button, card, csvButton, empty, failure, heading, panel, tabs } from "../widgets.ts";
import { graph, samplesCsv, samplesTable, statsTiles } from "./answer.ts";

const SERIES_MAX = { graph: 64, table: 2000 };
// A plain selector shows its raw samples over this many seconds, or fewer.
const RAW_RANGE_MAX = 600;
const TRUNCATED = "results truncated due to limit";
const RANGE_MIN = 0.01;

const EXAMPLES: [question: string, query: string][] = [
  ["How busy is each region?", "avg by (region) (avg_over_time(DCGM_FI_DEV_GPU_UTIL[5m]))"],
  ["How many kilowatts does the fleet draw?", "sum(avg_over_time(DCGM_FI_DEV_POWER_USAGE[1m])) / 1000"],
  ["How hot is the hottest GPU of each region?", "max by (region) (max_over_time(DCGM_FI_DEV_GPU_TEMP[1m]))"],
  ["How many samples does Kiln store in a second?", "rate(kiln_stored_samples_total[1m])"],
];

function examples(): HTMLElement {
  const items = EXAMPLES.map(([question, query]) =>
    h("li", {}, h("a", { href: changed({ query }) }, question), h("code", { class: "muted" }, query)),
  );
  return card("Try one of these", h("ul", { class: "examples" }, items));
}

function zoom(start: number, end: number): void {
  const range = Math.max(end - start, RANGE_MIN);
  const digits = range < 60 ? 3 : 0;
  go(changed({ range: Number(range.toFixed(digits)), end: Number(end.toFixed(digits)) }));
}

function zoomButtons(start: number, end: number): Child {
  const range = end - start;
  const moves: [string, number, number][] = [
    ["Earlier", -1 / 2, -1 / 2],
    ["Later", 1 / 2, 1 / 2],
    ["Zoom in", 3 / 8, -3 / 8],
    ["Zoom out", -3 / 2, 3 / 2],
  ];
  return moves.map(([label, first, last]) =>
    Object.assign(
      button(label, () => zoom(start + first * range, end + last * range)),
      { id: label.replace(" ", "-") },
    ),
  );
}

function mistake(query: string, error: string): HTMLElement {
  const { from, to, message } = mistakeIn(query, error);
  const marked = h("pre", {}, query.slice(0, from), h("mark", {}, query.slice(from, to)), query.slice(to));
  return h("div", { class: "card" }, failure(message), marked);
}

// What was imported may lie far from now.
async function nothingFound(start: number, end: number, signal: AbortSignal): Promise<Child> {
  const { data } = await post<QueryData>("query", { query: "max(kiln_newest_sample_timestamp_seconds)" }, signal);
  const newest = Number(seriesOf(data)[0]?.values[0]?.[1]);
  const offer = h(
    "a",
    { href: changed({ end: newest }) },
    `The newest stored sample is from ${Number.isFinite(newest) ? time(newest) : ""}.`,
  );
  return empty(
    `No series match ${start < end ? "in this range" : `at ${time(end, "second")}`}. `,
    newest < start - 300 && offer,
  );
}

async function answer(
  query: string,
  verdict: Verdict,
  span: Span,
  tab: "graph" | "table",
  signal: AbortSignal,
): Promise<Child> {
  const end = span.end ?? Date.now() / 1000;
  const start = end - span.range;
  const isRaw = verdict.selector === true && span.range <= RAW_RANGE_MAX;
  const step = isRaw || verdict.range_vector || tab === "table" ? undefined : stepFor(span.range, 600);
  const fields = { query, stats: "all", limit: SERIES_MAX[isRaw || verdict.range_vector ? "graph" : tab] };
  const {
    data,
    warnings = [],
    infos = [],
  }: Answer<QueryData> = step === undefined
    ? await post(
        "query",
        { ...fields, query: isRaw ? `${query}\n[${Math.round(span.range * 1000)}ms]` : query, time: span.end },
        signal,
      )
    : await post("query_range", { ...fields, start: (Math.ceil(start / step) * step).toFixed(3), end, step }, signal);

  const all = seriesOf(data);
  const series = tab === "graph" && step === undefined ? drawable(all) : all;
  const isInstant = data.resultType !== "matrix";
  const detail =
    step !== undefined
      ? `a point every ${duration(step)}`
      : isInstant
        ? `at ${time(end, "second")}`
        : isRaw
          ? "raw samples"
          : "a range vector";
  const hint =
    tab === "graph" && step !== undefined
      ? verdict.selector
        ? ". Drag to zoom in to the raw samples."
        : ". Drag to zoom."
      : "";
  const notes = [...warnings, ...infos].filter((note) => note !== TRUNCATED);
  if (warnings.includes(TRUNCATED) || series.length < all.length)
    notes.push(`Only the first ${count(series.length, "series is", "series are")} shown.`);
  const shown = () =>
    tab === "table"
      ? samplesTable(series)
      : graph(series, { span: verdict.range_vector ? undefined : [start, end], step, zoom });
  return [
    data.stats && statsTiles(data.stats),
    h(
      "section",
      { class: "card", "aria-label": "Answer" },
      h(
        "header",
        {},
        h(
          "div",
          { class: "tools" },
          tabs("Form", [
            ["Graph", changed({ tab: null }), tab === "graph"],
            ["Table", changed({ tab: "table" }), tab === "table"],
          ]),
          h("span", { class: "muted" }, `${count(series.length, "series", "series")}, ${detail}${hint}`),
        ),
        h(
          "div",
          { class: "tools" },
          !isInstant && zoomButtons(start, end),
          series.length > 0 && csvButton("kiln-query.csv", () => samplesCsv(series)),
        ),
      ),
      notes.map((note) => h("p", { class: "note" }, note)),
      series.length > 0 ? shown() : await nothingFound(isInstant ? end : start, end, signal),
    ),
  ];
}

export function exploreView({ params, signal }: Visit): Child {
  const focused = document.activeElement?.id;
  const tab = params.get("tab") === "table" ? "table" : "graph";
  const output = h("div", { class: "panel" });
  let running = new AbortController();

  const load = async () => {
    // The editor is most of the page's code, so it is fetched only here.
    const { Editor, check } = await import("../editor.ts");
    function run(query: string): void {
      running.abort();
      running = new AbortController();
      const either = AbortSignal.any([signal, running.signal]);
      const result = async () => {
        const verdict = await check(query, either);
        return verdict.error === undefined
          ? answer(query, verdict, spanOf(params), tab, either)
          : mistake(query, verdict.error);
      };
      fill(output, query.trim() ? panel(either, result, { waiting: "Running…" }) : examples());
    }
    function submit(): void {
      const query = editor.text;
      if (query !== here().params.get("query")) history.pushState(null, "", changed({ query }));
      run(query);
    }
    const editor: Editor = new Editor(params.get("query") ?? "", submit, signal);
    run(editor.text);
    if (!focused) requestAnimationFrame(() => editor.focus());
    return [
      h("div", { class: "ask" }, editor.element, h("button", { class: "primary", onclick: submit }, "Run")),
      output,
    ];
  };
  return [heading("Explore"), panel(signal, load)];
}
