// Links to the pages of GPUs, jobs and findings, and lists of findings.
import { type Diagnosis, type Finding, type GpuName, ranked } from "./doctor.ts";
import { type Child, h } from "./dom.ts";
import { UNKNOWN, count, duration, gpuName, money, time, words } from "./format.ts";
import { link } from "./location.ts";
import { badge, table } from "./widgets.ts";

export function gpuAddress({ host, gpu, uuid }: GpuName): string {
  return link("gpu", uuid ? { uuid } : { host, gpu });
}

export const gpuLink = (gpu: GpuName): HTMLElement => h("a", { href: gpuAddress(gpu) }, gpuName(gpu));

export function jobLink(job: string, tenant: string): Child {
  return job && h("a", { href: link("job", { job, tenant }) }, job);
}

export function findingAddress(finding: Finding, diagnosis: Diagnosis): string {
  const { kind, start, gpus } = finding;
  const index = diagnosis.findings.filter((other) => isAlike(other, kind, gpus[0]?.host, start)).indexOf(finding);
  return link("finding", { kind, host: gpus[0]?.host, start, nth: index > 0 ? index : null, as_of: diagnosis.asOf });
}

export function isAlike(finding: Finding, kind: string | null, host: string | undefined, start?: number): boolean {
  return finding.kind === kind && finding.gpus[0]?.host === host && finding.start === start;
}

export function titleOf({ kind, cause }: Finding): string {
  if (cause?.startsWith(kind)) return words(cause);
  // A regression's cause is the name of a metric.
  return (
    words(kind) + (cause && cause !== "unknown" && kind !== "regression" ? ` (${cause.replaceAll("_", " ")})` : "")
  );
}

export function placeOf({ gpus }: Finding): string {
  const [first] = gpus;
  if (first === undefined || gpus.length === 1) return first ? gpuName(first) : "";
  const hosts = new Set(gpus.map((gpu) => gpu.host)).size;
  return `${count(gpus.length, "GPU")}${hosts > 1 ? ` on ${hosts} hosts` : first.host && ` on ${first.host}`}`;
}

export const startOf = ({ start, ongoing }: Finding): string => `${ongoing ? "since" : "at"} ${time(start)}`;

export function whenOf(finding: Finding): string {
  const seconds = finding.end - finding.start;
  return startOf(finding) + (seconds >= 1 ? ` (${duration(seconds)})` : "");
}

export function findingsTable(findings: Finding[], diagnosis: Diagnosis): HTMLElement {
  const note = (text: string) => h("div", { class: "muted" }, text);
  return table<Finding>(
    [
      { title: "Severity", cell: ({ severity }) => badge(severity, words(severity)) },
      {
        title: "Finding",
        class: "wide",
        cell: (finding) => [
          h("a", { class: "strong", href: findingAddress(finding, diagnosis) }, titleOf(finding)),
          note(finding.summary),
        ],
      },
      { title: "Where", class: "nowrap", cell: placeOf },
      { title: "Job", class: "nowrap", cell: ({ owner }) => [jobLink(owner.job, owner.tenant), note(owner.tenant)] },
      { title: "When", class: "nowrap", cell: whenOf },
      {
        title: "Lost",
        class: "number",
        cell: ({ cost }) => (cost > 0 ? money(cost, diagnosis.totals.currency) : UNKNOWN),
      },
    ],
    ranked(findings),
  );
}
