// What /api/v1/fleet gives.
import { type Fields, post } from "./api.ts";
import { type Format, byteRate, celsius, mebibytes, megahertz, number, percent, watts } from "./format.ts";

export const FACETS = ["region", "host", "job", "tenant", "model", "gpu", "uuid"] as const;
export type Facet = (typeof FACETS)[number];

export type Values = (number | null)[];
export type GpuCell = Record<Facet, string> & { gpus: 1; values: Values };
export interface MergedCell {
  gpus: number;
  host: string;
  last_host: string;
  values: Values;
}
export type Cell = GpuCell | MergedCell;

export interface Group {
  name: string;
  last_name: string;
  gpus: number;
  cells: Cell[];
}

/** The times mean nothing if it has no GPUs. */
export interface Fleet {
  gpus: number;
  start: number;
  end: number;
  step: number;
  field: string;
  query: string;
  totals: { gpus: number[]; utilization_percent: Values; power_watts: Values };
  gpus_per_cell: number;
  groups: Group[];
  effort: { series: number; samples: number; seconds: number; backend: string };
}

export interface Signal {
  title: string;
  format: Format;
}

export const SIGNALS = new Map<string, Signal>([
  ["utilization", { title: "Utilization", format: percent }],
  ["power", { title: "Power", format: watts }],
  ["temperature", { title: "Temperature", format: celsius }],
  ["memory_used", { title: "Memory in use", format: mebibytes }],
  ["tensor", { title: "Tensor activity", format: percent }],
  ["dram", { title: "DRAM activity", format: percent }],
  ["sm", { title: "SM activity", format: percent }],
  ["clock", { title: "SM clock", format: megahertz }],
  ["power_limit", { title: "Power limit", format: watts }],
  ["capped", { title: "Time at the power cap", format: percent }],
  ["heat_slowdown", { title: "Time slowed by heat", format: percent }],
  ["memory_temperature", { title: "Memory temperature", format: celsius }],
  ["nvlink", { title: "NVLink traffic", format: byteRate }],
  ["pcie_sent", { title: "PCIe sent", format: byteRate }],
  ["pcie_received", { title: "PCIe received", format: byteRate }],
]);

/** Any other name is a metric's. */
export const signalOf = (name: string): Signal => SIGNALS.get(name) ?? { title: name, format: number };

export const isGpu = (cell: Cell): cell is GpuCell => cell.gpus === 1;
export const cellsOf = (fleet: Fleet): Cell[] => fleet.groups.flatMap((group) => group.cells);
export const stepsOf = (fleet: Fleet): number => fleet.totals.gpus.length;
export const endOfStep = (fleet: Fleet, step: number): number =>
  Math.round(1000 * (fleet.start + (step + 1) * fleet.step)) / 1000;

export function filtersIn(params: URLSearchParams): Fields {
  return Object.fromEntries(FACETS.filter((facet) => params.has(facet)).map((facet) => [facet, params.getAll(facet)]));
}

export async function readFleet(fields: Fields, signal?: AbortSignal): Promise<Fleet> {
  return (await post<Fleet>("fleet", fields, signal)).data;
}
