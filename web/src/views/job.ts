import { type Usage, diagnose } from "../doctor.ts";
import { type Child, h } from "../dom.ts";
import { filtersIn, readFleet } from "../fleet.ts";
import { count, money, number, period, share } from "../format.ts";
import { type Visit, link, spanOf } from "../location.ts";
import { rooflines } from "../roofline.ts";
import { heading, panel, tile } from "../widgets.ts";
import { examined, findingsWhere, notSeen, signalCards } from "./subject.ts";

function usageTiles(rows: Usage[], currency: string): HTMLElement {
  const sum = (key: keyof Usage) => rows.reduce((total, row) => total + row[key], 0);
  return h(
    "div",
    { class: "tiles" },
    tile("GPU-hours", number(sum("gpu_hours"))),
    tile("Energy", `${number(sum("energy_kwh"))} kWh`),
    tile("Cost", money(sum("cost"), currency)),
    tile("Wasted", `${money(sum("wasted_cost"), currency)} (${share(sum("wasted_cost") / sum("cost") || 0)})`),
  );
}

export function jobView({ params, signal }: Visit): Child {
  const span = spanOf(params);
  const [job, tenant] = [params.get("job") ?? "", params.get("tenant")];
  const fields = { ...filtersIn(params), job, ...span };
  const isOwn = (name: string, itsTenant?: string) => name === job && (tenant === null || itsTenant === tenant);
  const usage = async () => {
    const { usage, totals } = await diagnose(span);
    return usageTiles(
      usage.job.filter((row) => isOwn(row.name, row.tenant)),
      totals.currency,
    );
  };
  const findings = async () => findingsWhere(await diagnose(span), ({ owner }) => isOwn(owner.job, owner.tenant));
  const roofline = async () => {
    const all = (await diagnose(span)).rooflines;
    return rooflines(
      all.filter((line) => isOwn(line.job, line.tenant)),
      all,
    );
  };
  return panel(signal, async () => {
    const fleet = await readFleet({ ...fields, cells: 64, group: "tenant" }, signal);
    if (fleet.gpus === 0) return notSeen(job || "No job", span);
    const tenants = fleet.groups.map(({ name }) => name).join(", ");
    return [
      heading(
        job || "No job",
        [tenants && `A job of ${tenants}`, count(fleet.gpus, "GPU"), period(fleet.start, fleet.end)]
          .filter(Boolean)
          .join(" · "),
        h("a", { href: link("fleet", { job, tenant, group: "host" }) }, "Its GPUs on the map"),
      ),
      panel(signal, usage, { waiting: "The doctor is examining…" }),
      examined("Findings", findings, signal),
      examined("Roofline", roofline, signal),
      signalCards({ fields }, signal),
    ];
  });
}
