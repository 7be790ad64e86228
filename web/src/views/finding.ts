// One finding, opened on its evidence.
import { type Diagnosis, type Finding, diagnose, keyOf } from "../doctor.ts";
import { type Child, h } from "../dom.ts";
import { type Cell, isGpu } from "../fleet.ts";
import { money, number, words } from "../format.ts";
import { gpuLink, isAlike, jobLink, placeOf, titleOf, whenOf } from "../links.ts";
import { type Visit, link, secondsIn, spanOf } from "../location.ts";
import { signalCard } from "../signal_chart.ts";
import { badge, card, empty, facts, heading, panel } from "../widgets.ts";
import { evidenceChart, figuresOf, metricOf, roleIn, windowOf } from "./evidence.ts";

const LINKED_GPUS_MAX = 16;

function details(finding: Finding, currency: string): HTMLElement {
  const { owner, suspect, cost, lost_gpu_hours: hours } = finding;
  const changes = (finding.changed_labels ?? []).map(({ label, before, after }): [string, string] => [
    label,
    `${before} → ${after}`,
  ]);
  return facts([
    ["Lost", cost > 0 && `${money(cost, currency)}, ${number(hours)} GPU-hours`],
    ["Job", jobLink(owner.job, owner.tenant)],
    ["Tenant", owner.tenant],
    ["Odd one out", suspect && finding.gpus.length > 1 && gpuLink(suspect)],
    ...figuresOf(finding),
    ...changes,
  ]);
}

function surroundings(finding: Finding, [start, end]: [number, number], signal: AbortSignal): Child {
  const { owner, gpus, kind } = finding;
  const hosts = gpus.map(({ host }) => host).sort();
  if (kind === "regression" || hosts.length === 0) return undefined;
  const isOfJob = owner.job !== "" && (kind === "straggler" || hosts[0] !== hosts.at(-1));
  const where = isOfJob ? { job: owner.job, tenant: owner.tenant } : { host: hosts[0] };
  const roleOf = (cell: Cell) => (isGpu(cell) ? roleIn(finding, (gpu) => keyOf(gpu) === keyOf(cell)) : "peer");
  const options = {
    fields: { ...where, range: Math.ceil(end - start), end },
    roleOf,
    band: [finding.start, finding.end] as [number, number],
  };
  return [
    h("h2", {}, isOfJob ? `Meanwhile, all GPUs of ${owner.job}` : `Meanwhile, all GPUs of ${hosts[0] || "the host"}`),
    h(
      "div",
      { class: "thirds" },
      ["utilization", "power", "temperature"].map((name) => signalCard(name, options, signal)),
    ),
  ];
}

function page(finding: Finding, diagnosis: Diagnosis, signal: AbortSignal): Child {
  const span = windowOf(finding, diagnosis);
  const explore = link("explore", { query: finding.query, range: Math.ceil(span[1] - span[0]), end: span[1] });
  const { gpus } = finding;
  return [
    heading(
      titleOf(finding),
      [placeOf(finding), whenOf(finding)].filter(Boolean).join(" · "),
      badge(finding.severity, words(finding.severity)),
      finding.ongoing && badge("info", "Ongoing"),
      finding.resolved && badge("good", "Resolved"),
      finding.repeat_offender && badge("warning", "Repeat offender"),
    ),
    h(
      "div",
      { class: "main-and-side" },
      card(
        "Evidence",
        [h("p", { class: "lead" }, finding.summary), panel(signal, () => evidenceChart(finding, span, signal))],
        finding.query &&
          h(
            "span",
            { class: "tools" },
            h("code", { class: "muted" }, metricOf(finding)),
            " ",
            h("a", { href: explore }, "Open in Explore"),
          ),
      ),
      card("What to do", [
        h("p", { class: "lead" }, finding.action),
        details(finding, diagnosis.totals.currency),
        h(
          "p",
          { class: "gpu-links" },
          gpus.slice(0, LINKED_GPUS_MAX).map(gpuLink),
          gpus.length > LINKED_GPUS_MAX && `and ${number(gpus.length - LINKED_GPUS_MAX)} more`,
        ),
      ]),
    ),
    surroundings(finding, span, signal),
  ];
}

export function findingView({ params, signal }: Visit): Child {
  const load = async () => {
    const diagnosis = await diagnose({ range: spanOf(params).range, end: secondsIn(params, "as_of") });
    const [kind, host, start] = [params.get("kind"), params.get("host") ?? undefined, secondsIn(params, "start")];
    const finding = diagnosis.findings.filter((one) => isAlike(one, kind, host, start))[Number(params.get("nth"))];
    if (finding) return page(finding, diagnosis, signal);
    const all = h("a", { href: link("findings") }, "See all findings");
    return [heading("No such finding"), empty("The data or the doctor's settings have changed since. ", all)];
  };
  return panel(signal, load, { waiting: "The doctor is examining the fleet…" });
}
