// The fleet view's choices, and the key to its colours.
import { get } from "../api.ts";
import { type Child, fill, h } from "../dom.ts";
import { FACETS, type Facet, type Fleet, SIGNALS, cellsOf, signalOf } from "../fleet.ts";
import { percent, words } from "../format.ts";
import type { Scale } from "../heat_map.ts";
import { type Visit, changed, go } from "../location.ts";
import { ramp } from "../theme.ts";
import { select } from "../widgets.ts";

export const GROUPINGS: Facet[] = ["region", "host", "job", "tenant", "model"];

export function nameOfRange(facet: Facet, first: string, last = first): string {
  const shown = (name: string) => name || `No ${facet}`;
  return first === last ? shown(first) : `${shown(first)} … ${shown(last)}`;
}

/** The same for all steps, so that a colour keeps its meaning in a drag. Undefined if the signal has no values. */
export function scaleOf(fleet: Fleet, signal: string): Scale | undefined {
  let [min, max] = [Infinity, -Infinity];
  for (const { values } of cellsOf(fleet)) {
    for (const value of values) {
      if (value !== null && value < min) min = value;
      if (value !== null && value > max) max = value;
    }
  }
  if (min > max) return undefined;
  if (signalOf(signal).format === percent) return { min: 0, max: 100 };
  return min < max ? { min, max } : { min: Math.min(min, 0), max: Math.max(max, 0) || 1 };
}

export function legend(fleet: Fleet, signal: string, scale: Scale | undefined): Child {
  const { format } = signalOf(signal);
  const key = (name: string, text: string) => h("span", {}, h("i", { class: name }), text);
  if (!scale) return h("span", { role: "status" }, "No GPU reports ", h("code", {}, fleet.field), ".");
  const style = `background: linear-gradient(to right, ${ramp().join()})`;
  return [
    h("span", {}, format(scale.min), h("i", { class: "ramp", style }), format(scale.max)),
    key("absent", "No data"),
    fleet.gpus_per_cell === 1 && [key("critical", "Critical"), key("warning", "Warning")],
  ];
}

function signalChoice({ signal: leaving }: Visit, signal: string): HTMLElement {
  const known = [...SIGNALS].map(([name, { title }]): [string, string] => [name, title]);
  const options: [string, string][] = SIGNALS.has(signal) ? known : [...known, [signal, signal]];
  const field = select("Colour by", options, signal, (value) => go(changed({ signal: value })));
  const metrics = h("optgroup", { label: "Any metric" });
  field.querySelector("select")?.append(metrics);
  get<string[]>("label/__name__/values?limit=2000", leaving).then(
    (names) => {
      const others = names.filter((name) => !/^(kiln_(?!gpu_up)|process_)/.test(name));
      fill(
        metrics,
        others.map((name) => h("option", { value: name }, name)),
      );
    },
    () => metrics.remove(), // The map shows why.
  );
  return field;
}

function filterChips(params: URLSearchParams): Child {
  return FACETS.filter((facet) => params.has(facet)).map((facet) => {
    const [first = "", last] = params.getAll(facet);
    const text = nameOfRange(facet, first, last);
    return h(
      "a",
      { class: "chip", href: changed({ [facet]: null }), "aria-label": `Remove the filter ${text}` },
      `${text} ×`,
    );
  });
}

export function choices(visit: Visit, signal: string, group: Facet): Child {
  const groupings = GROUPINGS.map((facet): [string, string] => [facet, words(facet)]);
  return [
    signalChoice(visit, signal),
    select("Group by", groupings, group, (value) => go(changed({ group: value }))),
    filterChips(visit.params),
  ];
}

export function mergeChoice(fleet: Fleet, merge: string): Child {
  const options: [string, string][] = [
    ["mean", "mean"],
    ["min", "lowest"],
    ["max", "highest"],
  ];
  const label = `${fleet.gpus_per_cell} GPUs a cell:`;
  return fleet.gpus_per_cell > 1 && select(label, options, merge, (value) => go(changed({ merge: value })));
}
