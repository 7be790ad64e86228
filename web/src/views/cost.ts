// Who used the fleet, what that cost, and how much of it was wasted.
import { type Diagnosis, type UsageRow, diagnose } from "../doctor.ts";
import { type Child, fill, h } from "../dom.ts";
import { amount, count, money, number, period, share, words } from "../format.ts";
import { jobLink } from "../links.ts";
import { type Visit, changed, link, spanOf } from "../location.ts";
import { type Column, bar, csvButton, heading, panel, table, tabs, tile } from "../widgets.ts";
import { wasteTile } from "./fleet_summary.ts";
import { welcome } from "./welcome.ts";

const DIMENSIONS = ["tenant", "job", "region", "model"] as const;
type Dimension = (typeof DIMENSIONS)[number];
const FIGURES = ["gpu_hours", "cost", "wasted_gpu_hours", "wasted_cost", "energy_kwh", "energy_cost"] as const;

function download({ usage, totals, start, end }: Diagnosis, by: Dimension): HTMLElement {
  const names = by === "job" ? ["job", "tenant"] : [by];
  const times = [start, end].map((seconds) => new Date((seconds ?? 0) * 1000).toISOString());
  return csvButton(`kiln-cost-by-${by}.csv`, () => [
    [...names, ...FIGURES, "currency", "start", "end"],
    ...usage[by].map((row) => [
      ...[row.name, row.tenant ?? ""].slice(0, names.length),
      ...FIGURES.map((figure) => Number(row[figure].toFixed(6))),
      totals.currency,
      ...times,
    ]),
  ]);
}

function usageTable({ usage, totals: { currency } }: Diagnosis, by: Dimension): HTMLElement {
  const most = usage[by].reduce((cost, row) => Math.max(cost, row.cost), 0);
  const nameOf = ({ name, tenant = "" }: UsageRow): Child => {
    if (!name) return h("span", { class: "muted" }, `No ${by}`);
    if (by === "job") return [jobLink(name, tenant), h("span", { class: "muted" }, ` ${tenant}`)];
    return h("a", { href: link("fleet", { [by]: name, group: "job" }) }, name);
  };
  const columns: Column<UsageRow>[] = [
    { title: words(by), class: "nowrap", cell: nameOf },
    { title: "", class: "bars", cell: (row) => bar(row.cost / most, row.wasted_cost / most) },
    { title: `Cost, ${currency}`, class: "number", cell: (row) => amount(row.cost) },
    { title: `Wasted, ${currency}`, class: "number", cell: (row) => amount(row.wasted_cost) },
    { title: "Share wasted", class: "number", cell: (row) => share(row.wasted_cost / row.cost || 0) },
    { title: "GPU-hours", class: "number", cell: (row) => amount(row.gpu_hours) },
    { title: "Energy, kWh", class: "number", cell: (row) => amount(row.energy_kwh) },
  ];
  return table(columns, usage[by]);
}

export function costView({ params, signal }: Visit): Child {
  const span = spanOf(params);
  const by = DIMENSIONS.find((name) => name === params.get("by")) ?? "tenant";
  const subtitle = h("span", {}, "What the fleet's time cost");
  const load = async () => {
    const diagnosis = await diagnose(span);
    const { start, end, totals } = diagnosis;
    if (start === null || end === null) return welcome(span, signal);
    fill(
      subtitle,
      `${count(diagnosis.gpus, "GPU")} from ${period(start, end)}. Each hour counts once, however many findings it is in.`,
    );
    const key = (name: string, text: string) => h("span", {}, h("i", { class: name }), text);
    return [
      h(
        "div",
        { class: "tiles" },
        tile("GPU-hours", number(totals.gpu_hours), "seen, busy or not"),
        tile(
          "Energy",
          `${number(totals.energy_kwh)} kWh`,
          `${money(totals.energy_cost, totals.currency)}, beside the cost`,
        ),
        tile(
          "Cost",
          money(totals.cost, totals.currency),
          totals.assumed_gpu_hour_price !== null && "set your price with --gpu-hour-price",
        ),
        wasteTile(diagnosis, ""),
      ),
      h(
        "section",
        { class: "card", "aria-label": `Cost by ${by}` },
        h(
          "header",
          {},
          tabs(
            "By",
            DIMENSIONS.map((name) => [words(name), changed({ by: name }), name === by]),
          ),
          h(
            "div",
            { class: "tools" },
            h("div", { class: "map-legend muted" }, key("filled", "Used"), key("marked", "Wasted")),
            download(diagnosis, by),
          ),
        ),
        usageTable(diagnosis, by),
      ),
    ];
  };
  return [heading("Cost", subtitle), panel(signal, load, { waiting: "The doctor is examining the fleet…" })];
}
