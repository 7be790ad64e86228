// What the pages of a GPU and of a job share.
import type { Diagnosis, Finding } from "../doctor.ts";
import { type Child, h } from "../dom.ts";
import { duration } from "../format.ts";
import { findingsTable } from "../links.ts";
import { type Span, changed } from "../location.ts";
import { type SignalChartOptions, signalCard } from "../signal_chart.ts";
import { card, empty, heading, panel } from "../widgets.ts";

const CHARTED = ["utilization", "power", "temperature", "memory_used", "tensor", "clock"];

export function signalCards(options: SignalChartOptions, signal: AbortSignal): HTMLElement {
  return h(
    "div",
    { class: "thirds" },
    CHARTED.map((name) => signalCard(name, options, signal)),
  );
}

export function examined(title: string, load: () => Promise<Child>, signal: AbortSignal): HTMLElement {
  return card(title, panel(signal, load, { waiting: "The doctor is examining…" }));
}

export function findingsWhere(diagnosis: Diagnosis, isOwn: (finding: Finding) => boolean): Child {
  const own = diagnosis.findings.filter(isOwn);
  return own.length > 0 ? findingsTable(own, diagnosis) : h("p", { class: "muted" }, "None in this time.");
}

export function notSeen(title: string, { range }: Span): Child {
  const longer = h("a", { href: changed({ range: 10 * range }) }, `Look at ${duration(10 * range)}`);
  return [heading(title), empty(`It has no samples in this range of ${duration(range)}. `, longer)];
}
