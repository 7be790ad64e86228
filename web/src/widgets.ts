// The parts that views are made of.
import { ApiError } from "./api.ts";
import { type CsvField, csv } from "./csv.ts";
import { type Child, fill, h } from "./dom.ts";
import { number } from "./format.ts";

export function heading(title: string, subtitle?: Child, ...tools: Child[]): HTMLElement {
  document.title = `${title} · Kiln`;
  return h(
    "div",
    { class: "heading" },
    h("div", {}, h("h1", {}, title), subtitle && h("p", { class: "muted" }, subtitle)),
    h("div", { class: "tools" }, tools),
  );
}

export function card(title: string, body: Child, aside?: Child): HTMLElement {
  return h("section", { class: "card", "aria-label": title }, h("header", {}, h("h2", {}, title), aside), body);
}

export function tile(label: string, value: Child, note?: Child): HTMLElement {
  return h(
    "div",
    { class: "tile" },
    h("div", { class: "muted" }, label),
    h("strong", {}, value),
    h("div", { class: "muted" }, note),
  );
}

export function facts(pairs: [name: string, value: Child][]): HTMLElement {
  const shown = pairs.filter(([, value]) => value);
  return h(
    "dl",
    { class: "facts" },
    shown.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}

export function badge(tone: "critical" | "warning" | "info" | "good", text: string): HTMLElement {
  return h("span", { class: `badge ${tone}` }, text);
}

/** Shares are from 0 to 1, and `marked` is a part of `filled`. */
export function bar(filled: number, marked = 0): HTMLElement {
  const part = (name: string, share: number) => h("span", { class: name, style: `width: ${100 * (share || 0)}%` });
  return h("span", { class: "bar", "aria-hidden": "true" }, part("filled", filled - marked), part("marked", marked));
}

export function button(label: string, onclick: () => void): HTMLButtonElement {
  return h("button", { type: "button", onclick }, label);
}

/** Its `id` lets the focus return to it when the view is drawn anew. */
export function select(
  label: string,
  options: [value: string, text: string][],
  chosen: string,
  choose: (value: string) => void,
): HTMLElement {
  const element = h(
    "select",
    { id: `select-${label.replaceAll(" ", "-")}`, onchange: () => choose(element.value) },
    options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );
  return h("span", { class: "field" }, h("label", { for: element.id }, label), element);
}

export function tabs(label: string, all: [text: string, href: string, isCurrent: boolean][]): HTMLElement {
  return h(
    "nav",
    { class: "tabs", "aria-label": label },
    all.map(([text, href, isCurrent]) =>
      h("a", { id: `tab-${text}`, href, "aria-current": isCurrent && "page" }, text),
    ),
  );
}

export function csvButton(file: string, rows: () => CsvField[][]): HTMLElement {
  return button("Download CSV", () => {
    const href = URL.createObjectURL(new Blob([csv(rows())], { type: "text/csv" }));
    h("a", { href, download: file }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
}

export interface Column<Row> {
  title: string;
  cell: (row: Row) => Child;
  class?: "number" | "wide" | "nowrap" | "bars";
}

/** Shows `page` rows, and more on request. */
export function table<Row>(columns: Column<Row>[], rows: readonly Row[], page = 100): HTMLElement {
  const body = h("tbody");
  const more = button("", showMore);
  function showMore(): void {
    for (const row of rows.slice(body.rows.length, body.rows.length + page)) {
      body.append(
        h(
          "tr",
          {},
          columns.map((column) => h("td", { class: column.class }, column.cell(row))),
        ),
      );
    }
    more.hidden = body.rows.length === rows.length;
    more.textContent = `Show more (${number(rows.length - body.rows.length)} left)`;
  }
  showMore();
  const titles = columns.map((column) => h("th", { class: column.class, scope: "col" }, column.title));
  return h("div", { class: "table" }, h("table", {}, h("thead", {}, h("tr", {}, titles)), body), more);
}

export function empty(...text: Child[]): HTMLElement {
  return h("p", { class: "state" }, text);
}

export function loading(text = "Loading…"): HTMLElement {
  return h("p", { class: "state loading", role: "status" }, text);
}

export function failure(error: unknown, retry?: () => void): HTMLElement {
  const message = error instanceof Error ? error.message : String(error);
  if (error instanceof ApiError && error.status === 403) return empty(`You may not see this: ${message}`);
  return h("div", { class: "failure", role: "alert" }, h("span", {}, message), retry && button("Try again", retry));
}

/** Calls `work` again and again while the page is in sight, and keeps the server at it a fifth of the time at most. */
export function repeat(signal: AbortSignal, pauseMs: number, work: () => Promise<void>, waitMs = pauseMs): void {
  async function turn(): Promise<void> {
    if (signal.aborted) return;
    const started = performance.now();
    if (!document.hidden) await work();
    repeat(signal, pauseMs, work, Math.max(pauseMs, 4 * (performance.now() - started)));
  }
  setTimeout(() => void turn(), waitMs);
}

/** Holds what `load` gives, or says that it is loading or why it failed. */
export function panel(
  signal: AbortSignal,
  load: () => Promise<Child>,
  { waiting, refreshMs }: { waiting?: string; refreshMs?: number } = {},
): HTMLElement {
  const element = h("div", { class: "panel" });
  let isForbidden = false;
  async function show(): Promise<void> {
    try {
      const content = await load();
      if (!signal.aborted) fill(element, content);
    } catch (error) {
      isForbidden = error instanceof ApiError && error.status === 403;
      if (!signal.aborted) fill(element, failure(error, start));
    }
  }
  function start(): void {
    fill(element, loading(waiting));
    void show();
  }
  start();
  if (refreshMs !== undefined) {
    repeat(signal, refreshMs, async () => {
      if (!isForbidden && !element.matches(":focus-within")) await show();
    });
  }
  return element;
}
