// What /api/v1/doctor gives. Views share one diagnosis of a span, since it is the dearest thing to ask for.
import { post } from "./api.ts";
import { readFleet } from "./fleet.ts";
import type { Span } from "./location.ts";

export interface GpuName {
  host: string;
  gpu: string;
  uuid: string;
}

export type Severity = "info" | "warning" | "critical";

export interface Finding {
  kind: string;
  severity: Severity;
  cause?: string;
  gpus: GpuName[];
  suspect?: GpuName;
  owner: { tenant: string; job: string; pods: string[] };
  start: number;
  end: number;
  ongoing: boolean;
  resolved?: boolean;
  repeat_offender?: boolean;
  lost_gpu_hours: number;
  cost: number;
  summary: string;
  action: string;
  evidence: Record<string, number>;
  changed_labels?: { label: string; before: string; after: string }[];
  query: string;
}

export interface Usage {
  gpu_hours: number;
  energy_kwh: number;
  cost: number;
  energy_cost: number;
  wasted_gpu_hours: number;
  wasted_cost: number;
}

export type UsageRow = Usage & { name: string; tenant?: string };

export interface Roofline {
  tenant: string;
  job: string;
  host: string;
  model: string;
  gpus: number;
  missing_fields: string[];
  /** Stands in place of the rest. */
  reason?: string;
  flops?: number | null;
  memory_bytes_per_second?: number | null;
  flops_per_byte?: number | null;
  roof?: string;
  share_of_roof?: number | null;
  ceilings?: { basis: string; tensor_flops: number; fp32_flops: number; memory_bytes_per_second: number };
}

export interface Diagnosis {
  gpus: number;
  /** Of the GPUs' samples; null without any. */
  start: number | null;
  end: number | null;
  bin_seconds: number | null;
  findings: Finding[];
  cannot_tell: { kind: string; gpus: number; fields: string[]; reason: string }[];
  totals: Usage & { currency: string; assumed_gpu_hour_price: number | null };
  usage: Record<"tenant" | "job" | "region" | "model", UsageRow[]>;
  rooflines: Roofline[];
  effort: { series: number; samples: number };
  /** The page adds these: the end that it asked for, and how long the answer took. */
  asOf: number;
  seconds: number;
}

export const FRESH_MS = 60_000;
const kept = new Map<string, Promise<Diagnosis>>();

function keep(span: Span, diagnosis: Promise<Diagnosis>): void {
  const key = JSON.stringify(span);
  const drop = () => kept.get(key) === diagnosis && kept.delete(key);
  kept.set(key, diagnosis);
  diagnosis.then(({ seconds }) => setTimeout(drop, Math.max(FRESH_MS, 10_000 * seconds)), drop);
}

/** Of the GPUs that `selector` picks. It is not shared. */
export async function examine(range: number, end: number, selector = "", signal?: AbortSignal): Promise<Diagnosis> {
  const started = performance.now();
  const { data } = await post<Diagnosis>("doctor", { start: (end - range).toFixed(3), end, selector }, signal);
  return { ...data, asOf: end, seconds: (performance.now() - started) / 1000 };
}

async function examineLatest(range: number, newest: number | undefined): Promise<Diagnosis> {
  const fleet = newest === undefined ? await readFleet({ range, steps: 1, cells: 1 }) : undefined;
  const end = newest ?? (fleet?.gpus ? fleet.end : Math.floor(Date.now() / 1000));
  return diagnose({ range, end });
}

/** Of the whole fleet. `newest` is the time of its last sample, if the caller knows that. */
export function diagnose({ range, end }: Span, newest?: number): Promise<Diagnosis> {
  const known = kept.get(JSON.stringify({ range, end }));
  if (known) return known;
  const diagnosis = end === undefined ? examineLatest(range, newest) : examine(range, end);
  keep({ range, end }, diagnosis);
  return diagnosis;
}

export function forgetDiagnoses(): void {
  kept.clear();
}

export const keyOf = ({ host, gpu, uuid }: GpuName): string => uuid || JSON.stringify([host, gpu]);

/** Critical ones first, and otherwise as the doctor ranks them: by the money lost. */
export function ranked(findings: Finding[]): Finding[] {
  return findings.toSorted((a, b) => Number(b.severity === "critical") - Number(a.severity === "critical"));
}
