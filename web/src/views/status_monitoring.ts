// Scrape targets, rules and alerts. What is wrong comes first.
import { get } from "../api.ts";
import { type Child, h } from "../dom.ts";
import { UNKNOWN, duration, number, seriesName, time } from "../format.ts";
import { link } from "../location.ts";
import type { Labels } from "../query.ts";
import { badge, table } from "../widgets.ts";

interface Target {
  scrapePool: string;
  scrapeUrl: string;
  health: string;
  lastError: string;
  lastScrape: string;
  lastScrapeDuration: number;
}

interface Rule {
  name: string;
  query: string;
  type: string;
  health: string;
  lastError?: string;
  evaluationTime: number;
}

interface Alert {
  labels: Labels;
  annotations: Labels;
  state: string;
  activeAt: string;
  value: string;
}

const PAGE = 20;
const none = (...text: Child[]) => h("p", { class: "muted" }, text);
const problem = (text?: string) => text && h("div", { class: "loss" }, text);
const isBad = (health: string) => health === "down" || health === "err";

function healthBadge({ health }: { health: string }): HTMLElement {
  return badge(isBad(health) ? "critical" : health === "unknown" ? "info" : "good", health);
}

function worstFirst<Row>(rows: Row[], isWorse: (row: Row) => boolean): Row[] {
  return rows.toSorted((a, b) => Number(isWorse(b)) - Number(isWorse(a)));
}

// Prometheus's API gives the year 1 for "never".
function when(rfc3339: string): string {
  const ms = Date.parse(rfc3339);
  return ms > 0 ? time(ms / 1000, "second") : UNKNOWN;
}

export async function targets(signal: AbortSignal): Promise<Child> {
  const { activeTargets } = await get<{ activeTargets: Target[] }>("targets?state=active", signal);
  if (activeTargets.length === 0)
    return none("None. Add some with ", h("code", {}, "--scrape"), " or ", h("code", {}, "--config.file"), ".");
  const up = activeTargets.filter(({ health }) => health === "up").length;
  return [
    none(`${number(up)} of ${number(activeTargets.length)} are up.`),
    table<Target>(
      [
        { title: "Health", cell: healthBadge },
        { title: "Target", class: "wide", cell: ({ scrapeUrl, lastError }) => [scrapeUrl, problem(lastError)] },
        { title: "Job", class: "nowrap", cell: ({ scrapePool }) => scrapePool },
        { title: "Last scrape", class: "number", cell: ({ lastScrape }) => when(lastScrape) },
        { title: "Took", class: "number", cell: ({ lastScrapeDuration }) => duration(lastScrapeDuration) },
      ],
      worstFirst(activeTargets, ({ health }) => isBad(health)),
      PAGE,
    ),
  ];
}

export async function rules(signal: AbortSignal): Promise<Child> {
  const { groups } = await get<{ groups: { name: string; rules: Rule[] }[] }>("rules?exclude_alerts=true", signal);
  const all = groups.flatMap((group) => group.rules.map((rule) => ({ ...rule, group: group.name })));
  if (all.length === 0)
    return none(
      "None. Name their files under ",
      h("code", {}, "rule_files"),
      " in ",
      h("code", {}, "--config.file"),
      ".",
    );
  return table(
    [
      { title: "Health", cell: healthBadge },
      {
        title: "Rule",
        class: "wide",
        cell: ({ name, query, lastError }) => [
          h("a", { href: link("explore", { query }) }, name),
          h("div", { class: "muted" }, h("code", {}, query)),
          problem(lastError),
        ],
      },
      { title: "Type", cell: ({ type }) => type },
      { title: "Group", class: "nowrap", cell: ({ group }) => group },
      { title: "Took", class: "number", cell: ({ evaluationTime }) => duration(evaluationTime) },
    ],
    worstFirst(all, ({ health }) => isBad(health)),
    PAGE,
  );
}

export async function alerts(signal: AbortSignal): Promise<Child> {
  const { alerts: all } = await get<{ alerts: Alert[] }>("alerts", signal);
  if (all.length === 0) return none("None is pending or firing.");
  return table<Alert>(
    [
      { title: "State", cell: ({ state }) => badge(state === "firing" ? "critical" : "warning", state) },
      {
        title: "Alert",
        class: "wide",
        cell: ({ labels: { alertname, ...others }, annotations }) => [
          h("strong", {}, alertname),
          ` ${annotations.summary ?? ""}`,
          h("div", { class: "muted" }, h("code", {}, seriesName(others))),
        ],
      },
      { title: "Since", class: "number", cell: ({ activeAt }) => when(activeAt) },
      { title: "Value", class: "number", cell: ({ value }) => number(Number(value.replace("Inf", "Infinity"))) },
    ],
    worstFirst(all, ({ state }) => state === "firing"),
    PAGE,
  );
}
