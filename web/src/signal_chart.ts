// A card with one signal of some GPUs, whichever exporter tells it.
import type { Fields } from "./api.ts";
import { type ChartOptions, type Line, chart } from "./chart.ts";
import { fill, h } from "./dom.ts";
import { type Cell, cellsOf, endOfStep, isGpu, readFleet, signalOf } from "./fleet.ts";
import { gpuName } from "./format.ts";
import { link } from "./location.ts";
import { card, empty, panel } from "./widgets.ts";

const LINES_MAX = 64;

export interface SignalChartOptions {
  /** For the fleet's route: the span and the GPUs. */
  fields: Fields;
  roleOf?: (cell: Cell) => Line["role"];
  band?: ChartOptions["band"];
}

export function signalCard(
  name: string,
  { fields, roleOf, band }: SignalChartOptions,
  signal: AbortSignal,
): HTMLElement {
  const { title, format } = signalOf(name);
  const aside = h("span");
  const body = panel(signal, async () => {
    const fleet = await readFleet({ ...fields, signal: name, steps: 240, cells: LINES_MAX }, signal);
    const cells = cellsOf(fleet).filter(({ values }) => values.some((value) => value !== null));
    if (cells.length === 0) return empty("No samples of ", h("code", {}, fleet.field), " in this time.");
    const explore = link("explore", { query: fleet.query, range: Math.ceil(fleet.end - fleet.start), end: fleet.end });
    const merging = h("span", { class: "muted" }, `a line is the mean of ${fleet.gpus_per_cell} GPUs`);
    fill(aside, fleet.query ? h("a", { href: explore }, "Explore") : fleet.gpus_per_cell > 1 && merging);
    const lines = cells.map((cell) => ({
      label: isGpu(cell) ? gpuName(cell) : `${cell.gpus} GPUs from ${cell.host}`,
      values: cell.values,
      role: roleOf?.(cell),
    }));
    const times = fleet.totals.gpus.map((_, step) => endOfStep(fleet, step));
    return chart({ title, times, lines: peersFirst(lines), format, band, height: 150, startsAtZero: true });
  });
  return card(title, body, aside);
}

/** In the order of drawing, so that what matters lies on top. */
export function peersFirst(lines: Line[]): Line[] {
  const layer = ({ role }: Line) => (role === "peer" ? 0 : role === "suspect" ? 2 : 1);
  return lines.toSorted((a, b) => layer(a) - layer(b));
}
