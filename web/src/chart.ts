// Lines over time, drawn by uPlot.
import uPlot from "uplot";
import { h, watchSize } from "./dom.ts";
import type { Values } from "./fleet.ts";
import { type Format, known, mebibytes, si, time } from "./format.ts";
import { colour, lineColour } from "./theme.ts";

export interface Line {
  label: string;
  /** Null breaks the line, and undefined does not. */
  values: (Values[number] | undefined)[];
  /** Members share a colour, peers are drawn faintly, and a guide is dashed. */
  role?: "suspect" | "member" | "peer" | "guide";
}

export interface ChartOptions {
  title: string;
  times: number[];
  lines: Line[];
  height: number;
  format?: Format;
  /** The times at the edges, if not those of the data. */
  span?: [number, number];
  /** Times to shade. */
  band?: [number, number];
  showsPoints?: boolean;
  /** By default the axis fits the values. */
  startsAtZero?: boolean;
  legend?: "row" | "list";
  zoom?: (start: number, end: number) => void;
}

const POWERS_OF_TWO = Array.from({ length: 50 }, (_, power) => 2 ** (power - 10));
const FONT = "11px system-ui, sans-serif";

function strokesOf(lines: Line[]): string[] {
  const fixed = { suspect: colour("critical"), member: lineColour(0), peer: colour("peer"), guide: colour("muted") };
  let plain = 0;
  return lines.map(({ role }) => (role ? fixed[role] : lineColour(plain++)));
}

function timeTicks(ticks: number[], interval: number): string[] {
  const precision = interval < 1 ? "millisecond" : interval < 60 ? "second" : "minute";
  const texts = ticks.map((tick) => time(tick, precision).split(" ").reverse());
  if (interval >= 86_400) return texts.map(([, date]) => date ?? "today");
  return texts.map(([clock = "", date], i) => (date && date !== texts[i - 1]?.[1] ? `${clock}\n${date}` : clock));
}

// Where short texts would repeat, as on a counter that moves little, the ticks get all their digits.
function valueTicks(ticks: number[], format: Format): string[] {
  const texts = ticks.map((tick) => format(tick));
  return new Set(texts).size === texts.length ? texts : ticks.map(String);
}

// A value between two gaps has no line, so it needs a point.
function lonePoints({ data }: uPlot, series: number): number[] | null {
  const values = Array.from<Line["values"][number]>(data[series] ?? []);
  const isGap = (i: number) => i < 0 || i >= values.length || values[i] === null;
  const lone = [...values.keys()].filter((i) => values[i] != null && isGap(i - 1) && isGap(i + 1));
  return lone.length > 0 ? lone : null;
}

function shade(plot: uPlot, [start, end]: [number, number]): void {
  const { left, top, width, height } = plot.bbox;
  const within = (seconds: number) => Math.min(Math.max(plot.valToPos(seconds, "x", true), left), left + width);
  plot.ctx.save();
  plot.ctx.fillStyle = colour("band");
  plot.ctx.fillRect(within(start), top, Math.max(within(end) - within(start), 3), height);
  plot.ctx.restore();
}

function legendOf({ lines, legend, band }: ChartOptions, strokes: string[]): HTMLElement {
  const entry = (style: string, label: string) => h("li", {}, h("i", { style }), label);
  const nameOf = ({ role, label }: Line) =>
    role === "peer" ? "Its peers" : role === "member" ? "GPUs of the finding" : label;
  const named = new Map(lines.map((line, i) => [nameOf(line), strokes[i] ?? ""]));
  return h(
    "ul",
    { class: `legend ${legend ?? ""}` },
    [...named].map(([label, stroke]) => entry(`background: ${stroke}`, label)),
    band && entry("background: var(--band); height: 12px", "While it lasted"),
  );
}

export function chart(options: ChartOptions): HTMLElement {
  const { lines, times, height, span, band, zoom, format = si } = options;
  const strokes = strokesOf(lines);
  const tip = h("div", { class: "tip", hidden: true });
  const frame = h("div", { class: "plot", role: "img", "aria-label": options.title, style: `height: ${height}px` });
  const axis = {
    stroke: colour("muted"),
    font: FONT,
    grid: { stroke: colour("grid"), width: 1 },
    ticks: { show: false },
  };
  let nearest: number | null = null;

  function showTip({ cursor, over }: uPlot): void {
    const index = (nearest === null ? null : cursor.idxs?.[nearest]) ?? -1;
    const line = lines[(nearest ?? 0) - 1];
    const seconds = times[index];
    tip.hidden = !line || seconds === undefined;
    if (!line || seconds === undefined) return;
    const value = known(line.values[index], options.format ?? String);
    const when = time(seconds, options.showsPoints ? "millisecond" : "second");
    tip.replaceChildren(h("strong", {}, value), ` at ${when}`, h("div", { class: "muted" }, line.label));
    const { left, top } = over.getBoundingClientRect();
    const x = Math.min(left + (cursor.left ?? 0) + 14, innerWidth - tip.offsetWidth - 20);
    tip.style.cssText = `left: ${x}px; top: ${top + (cursor.top ?? 0) + 14}px`;
  }

  const settings: uPlot.Options = {
    width: 0,
    height,
    padding: [10, 22, 0, 0],
    legend: { show: false },
    focus: { alpha: 1 },
    cursor: { y: false, focus: { prox: 1e6 }, points: { one: true }, drag: { x: Boolean(zoom), setScale: false } },
    scales: {
      x: span ? { range: span } : {},
      y: options.startsAtZero ? { range: (_, min, max) => uPlot.rangeNum(Math.min(min, 0), max || 1, 0.05, true) } : {},
    },
    axes: [
      { ...axis, size: 36, space: 80, values: (_, ticks, _axis, _space, interval) => timeTicks(ticks, interval) },
      {
        ...axis,
        size: (_, texts: string[] | null) => 14 + 6.5 * Math.max(5, ...(texts ?? []).map((text) => text.length)),
        values: (_, ticks) => valueTicks(ticks, format),
        ...(format === mebibytes && { incrs: POWERS_OF_TWO }),
      },
    ],
    series: [
      {},
      ...lines.map(({ role }, i) => ({
        stroke: strokes[i],
        width: role === "suspect" ? 2 : role === "peer" ? 1 : 1.4,
        dash: role === "guide" ? [6, 4] : undefined,
        points: { size: 5, fill: strokes[i], ...(options.showsPoints ? {} : { show: false, filter: lonePoints }) },
      })),
    ],
    hooks: {
      drawClear: [(plot) => band && shade(plot, band)],
      setSeries: [
        (plot, series) => {
          nearest = series;
          showTip(plot);
        },
      ],
      setCursor: [showTip],
      setSelect: [
        (plot) => {
          const { left, width } = plot.select;
          if (width > 3) zoom?.(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
        },
      ],
    },
  };

  let plot: uPlot | undefined;
  watchSize(
    frame,
    () => {
      const width = frame.clientWidth;
      if (plot) plot.setSize({ width, height });
      else plot = new uPlot({ ...settings, width }, [times, ...lines.map((line) => line.values)], frame);
    },
    () => plot?.destroy(),
  );
  return h("div", { class: "chart" }, frame, tip, options.legend && legendOf(options, strokes));
}
