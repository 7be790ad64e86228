// Numbers and times for people. Times are epoch seconds, and are shown in the browser's zone.

export const UNKNOWN = "–";
export type Format = (value: number) => string;

const LOCALE = "en-US";
const whole = new Intl.NumberFormat(LOCALE, { maximumFractionDigits: 0 });
const threeDigits = new Intl.NumberFormat(LOCALE, { maximumSignificantDigits: 3 });
const cents = new Intl.NumberFormat(LOCALE, { minimumFractionDigits: 2, maximumFractionDigits: 2 });

/** With three digits, or all of its whole part. */
export function number(value: number): string {
  const size = Math.abs(value);
  if (size >= 1e15 || (size < 1e-4 && size > 0)) return value.toExponential(2);
  return (size >= 100 ? whole : threeDigits).format(value);
}

export function count(value: number, noun: string, plural = `${noun}s`): string {
  return `${whole.format(value)} ${value === 1 ? noun : plural}`;
}

function prefixed(value: number, unit: string, base: number, prefixes: string[]): string {
  let power = 0;
  while (Math.abs(value) / base ** power >= 999.5 && power < prefixes.length - 1) ++power;
  return `${number(value / base ** power)} ${prefixes[power] ?? ""}${unit}`.trimEnd();
}

export const si = (value: number, unit = ""): string => prefixed(value, unit, 1000, ["", "k", "M", "G", "T", "P"]);
export const bytes: Format = (value) => prefixed(value, "B", 1024, ["", "Ki", "Mi", "Gi", "Ti", "Pi"]);
export const mebibytes: Format = (value) => bytes(value * 2 ** 20);
export const percent: Format = (value) => `${number(Math.round(value * 10) / 10)}%`;
export const share: Format = (value) => percent(100 * value);
export const watts: Format = (value) => si(value, "W");
export const celsius: Format = (value) => `${number(value)} °C`;
export const megahertz: Format = (value) => `${number(value)} MHz`;
export const byteRate: Format = (value) => si(value, "B/s");
export const amount: Format = (value) => cents.format(value);

export function money(value: number, currency: string): string {
  return `${(value >= 100 ? whole : cents).format(value)} ${currency}`;
}

export function known(value: number | null | undefined, format: Format): string {
  return value == null ? UNKNOWN : format(value);
}

export function duration(seconds: number): string {
  if (seconds < 1) return `${number(seconds * 1000)} ms`;
  if (seconds < 59.5) return `${number(seconds)} s`;
  const minutes = Math.round(seconds / 60);
  const two = (large: number, unit: string, small: number, smallUnit: string) =>
    `${large} ${unit}${small > 0 ? ` ${small} ${smallUnit}` : ""}`;
  if (minutes < 60) return `${minutes} min`;
  if (minutes < 48 * 60) return two(Math.floor(minutes / 60), "h", minutes % 60, "min");
  const hours = Math.round(minutes / 60);
  return two(Math.floor(hours / 24), "d", hours % 24, "h");
}

/** As "2026-12-25T21:28:00.000". */
export function localIso(seconds: number): string {
  const ms = Math.round(seconds * 1000);
  return new Date(ms - new Date(ms).getTimezoneOffset() * 60_000).toISOString().slice(0, -1);
}

/** With the date unless it is today's. */
export function time(seconds: number, precision: "minute" | "second" | "millisecond" = "minute"): string {
  const [date = "", clock = ""] = localIso(seconds).split("T");
  const shown = clock.slice(0, { minute: 5, second: 8, millisecond: 12 }[precision]);
  return localIso(Date.now() / 1000).startsWith(date) ? shown : `${date} ${shown}`;
}

export function period(start: number, end: number): string {
  const isOneDay = localIso(start).slice(0, 10) === localIso(end).slice(0, 10);
  return `${time(start)} to ${isOneDay ? time(end).slice(-5) : time(end)}`;
}

/** "idle_holding_memory" as "Idle holding memory". */
export function words(name: string): string {
  const acronyms = /\b(gpu|xid|sm|dram|cpu)(?=s?\b)/g;
  const text = name
    .replaceAll("_", " ")
    .replace(acronyms, (word) => word.toUpperCase())
    .replace("pcie", "PCIe")
    .replace("nvlink", "NVLink");
  return text.charAt(0).toUpperCase() + text.slice(1);
}

export function gpuName({ host, gpu, uuid }: { host: string; gpu: string; uuid: string }): string {
  return [host, gpu ? `GPU ${gpu}` : uuid].filter(Boolean).join(" ") || "GPU";
}

/** As PromQL writes a series. */
export function seriesName(labels: Record<string, string>): string {
  const quoted = (name: string) => (/^[a-z_]\w*$/i.test(name) ? name : JSON.stringify(name));
  const { __name__: name = "", ...others } = labels;
  const pairs = Object.entries(others).map(([key, value]) => `${quoted(key)}=${JSON.stringify(value)}`);
  if (!/^([a-z_:][\w:]*)?$/i.test(name)) return `{${[JSON.stringify(name), ...pairs].join(", ")}}`;
  return pairs.length > 0 || !name ? `${name}{${pairs.join(", ")}}` : name;
}
