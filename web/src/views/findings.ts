// The doctor's ranked list, and what it cannot tell.
import { type Diagnosis, diagnose } from "../doctor.ts";
import { type Child, fill, h } from "../dom.ts";
import { count, duration, number, period, si, words } from "../format.ts";
import { findingsTable } from "../links.ts";
import { type Visit, changed, spanOf } from "../location.ts";
import { card, empty, heading, panel, table, tile } from "../widgets.ts";
import { noFindings, wasteTile } from "./fleet_summary.ts";
import { welcome } from "./welcome.ts";

function kindChips(diagnosis: Diagnosis, chosen: string | null): HTMLElement {
  const chip = (kind: string | null, text: string, size: number) =>
    h(
      "a",
      { class: "chip", href: changed({ kind }), "aria-current": kind === chosen && "true" },
      text,
      h("b", {}, number(size)),
    );
  const byKind = [...Map.groupBy(diagnosis.findings, ({ kind }) => kind)];
  return h(
    "nav",
    { class: "chips", "aria-label": "Kinds" },
    chip(null, "All", diagnosis.findings.length),
    byKind.map(([kind, { length }]) => chip(kind, words(kind), length)),
  );
}

function blindSpots({ cannot_tell: spots }: Diagnosis): Child {
  const columns = table(
    [
      { title: "Kind", class: "nowrap", cell: ({ kind }) => words(kind) },
      { title: "GPUs", class: "number", cell: ({ gpus }) => number(gpus) },
      { title: "Why", class: "wide", cell: ({ reason }) => reason },
    ],
    spots,
  );
  return spots.length > 0 && card("What the doctor cannot tell", columns);
}

function report(diagnosis: Diagnosis, kind: string | null): Child {
  const { findings, effort, totals } = diagnosis;
  const shown = findings.filter((finding) => kind === null || finding.kind === kind);
  const critical = findings.filter(({ severity }) => severity === "critical");
  const ongoing = (some: typeof findings) => `${number(some.filter((finding) => finding.ongoing).length)} ongoing`;
  return [
    h(
      "div",
      { class: "tiles" },
      tile("Findings", number(findings.length), ongoing(findings)),
      tile("Critical", number(critical.length), ongoing(critical)),
      tile(
        "Examined",
        `${si(effort.samples)} samples`,
        `in ${duration(diagnosis.seconds)}, for ${number(totals.gpu_hours)} GPU-hours`,
      ),
      wasteTile(diagnosis, ""),
    ),
    h(
      "section",
      { class: "card", "aria-label": "Ranked findings" },
      findings.length === 0
        ? noFindings(diagnosis)
        : [
            kindChips(diagnosis, kind),
            shown.length > 0 ? findingsTable(shown, diagnosis) : empty("None of this kind."),
          ],
    ),
    blindSpots(diagnosis),
  ];
}

export function findingsView({ params, signal }: Visit): Child {
  const span = spanOf(params);
  const subtitle = h("span", {}, "Critical ones first, then by the money lost");
  const load = async () => {
    const diagnosis = await diagnose(span);
    if (diagnosis.start === null || diagnosis.end === null) return welcome(span, signal);
    fill(
      subtitle,
      `${count(diagnosis.gpus, "GPU")} from ${period(diagnosis.start, diagnosis.end)}. Critical ones first, then by the money lost.`,
    );
    return report(diagnosis, params.get("kind"));
  };
  return [heading("Findings", subtitle), panel(signal, load, { waiting: "The doctor is examining the fleet…" })];
}
