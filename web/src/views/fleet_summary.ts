// What stands around the heat map: the totals, and the first findings.
import { type Diagnosis, ranked } from "../doctor.ts";
import { type Child, h } from "../dom.ts";
import type { Fleet } from "../fleet.ts";
import { UNKNOWN, count, duration, known, money, number, percent, share, watts } from "../format.ts";
import { findingAddress, placeOf, startOf, titleOf } from "../links.ts";
import { link } from "../location.ts";
import { empty, tile } from "../widgets.ts";

const LISTED_MAX = 30;

export function totalTiles(fleet: Fleet | undefined, step: number): Child {
  const gpus = fleet?.totals.gpus[step];
  const busy = fleet?.totals.utilization_percent[step];
  const power = fleet?.totals.power_watts[step];
  const silent = (fleet?.gpus ?? 0) - (gpus ?? 0);
  return [
    tile(
      "GPUs reporting",
      known(gpus, number),
      fleet && (silent > 0 ? `${number(silent)} silent` : "all that were seen"),
    ),
    tile("Utilization", known(busy, percent), fleet && `mean over ${duration(fleet.step)}`),
    tile("Power", known(power, watts), power != null && gpus ? `${watts(power / gpus)} a GPU` : ""),
  ];
}

/** Until there is a diagnosis, `state` says why not. */
export function wasteTile(diagnosis: Diagnosis | undefined, state: string, isFiltered = false): HTMLElement {
  const scope = isFiltered ? "Wasted by the whole fleet" : "Wasted";
  if (!diagnosis) return tile(scope, UNKNOWN, state);
  const { wasted_cost: wasted, cost, currency, assumed_gpu_hour_price: assumed } = diagnosis.totals;
  const price = assumed === null ? "" : `, if a GPU-hour is ${number(assumed)} ${currency}`;
  return tile(
    `${scope} in ${duration((diagnosis.end ?? 0) - (diagnosis.start ?? 0))}`,
    h("a", { class: "loss", href: link("cost") }, money(wasted, currency)),
    `${share(cost > 0 ? wasted / cost : 0)} of the cost${price}`,
  );
}

export function noFindings({ cannot_tell: blind }: Diagnosis): HTMLElement {
  const kinds = new Set(blind.map(({ kind }) => kind)).size;
  if (kinds === 0) return empty("All clear: the doctor found nothing, and had all that it needs.");
  return empty(`Nothing found, but ${count(kinds, "kind")} of trouble could go unnoticed.`);
}

export function firstFindings(diagnosis: Diagnosis): Child {
  if (diagnosis.findings.length === 0) return noFindings(diagnosis);
  const items = ranked(diagnosis.findings)
    .slice(0, LISTED_MAX)
    .map((finding) =>
      h(
        "li",
        {},
        h(
          "a",
          { href: findingAddress(finding, diagnosis) },
          h("i", { class: finding.severity, role: "img", "aria-label": finding.severity }),
          h("strong", {}, titleOf(finding)),
          h("span", {}, finding.cost > 0 && money(finding.cost, diagnosis.totals.currency)),
          h("small", { class: "muted" }, [placeOf(finding), startOf(finding)].filter(Boolean).join(" · ")),
        ),
      ),
    );
  return h("ol", { class: "first-findings" }, items);
}
