// A view and all of its state stand in the address, as "#/fleet?signal=power", so that it can be shared.
import { type Fields, searchParams } from "./api.ts";

export interface Place {
  view: string;
  params: URLSearchParams;
}

/** What a view is drawn from. `signal` ends its work when it is left. */
export interface Visit {
  params: URLSearchParams;
  signal: AbortSignal;
}

/** Seconds. With no `end`, it follows the newest data. */
export interface Span {
  range: number;
  end: number | undefined;
}

const USUAL_RANGE = 2 * 3600;
const SECONDS_MAX = 1e11;

export function here(): Place {
  const [, view = "", query = ""] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { view: view || "fleet", params: new URLSearchParams(query) };
}

export function secondsIn(params: URLSearchParams, name: string): number | undefined {
  const value = Number(params.get(name) || NaN);
  return Math.abs(value) < SECONDS_MAX ? value : undefined;
}

export function spanOf(params: URLSearchParams): Span {
  const range = secondsIn(params, "range") ?? 0;
  return { range: range >= 0.001 ? range : USUAL_RANGE, end: secondsIn(params, "end") };
}

/** The address of another view, over the present span of time unless `fields` give one. */
export function link(view: string, fields: Fields = {}): string {
  const { params } = here();
  const query = searchParams({ range: params.get("range"), end: params.get("end"), ...fields }).toString();
  return `#/${view}${query && "?"}${query}`;
}

/** The present address with some fields changed, or removed if they are null. */
export function changed(fields: Fields): string {
  const { view, params } = here();
  return link(view, {
    ...Object.fromEntries([...params.keys()].map((name) => [name, params.getAll(name)])),
    ...fields,
  });
}

export function go(address: string): void {
  location.hash = address;
}

/** Alerts and their templates link to Prometheus's page, as "graph?g0.expr=up&g0.tab=1". */
export function adoptPrometheusLink(): void {
  if (!location.pathname.endsWith("/graph")) return;
  const params = new URLSearchParams(location.search);
  const tab = ["1", "table"].includes(params.get("g0.tab") ?? "") ? "table" : null;
  history.replaceState(null, "", `./${link("explore", { query: params.get("g0.expr"), tab })}`);
}
