import { diagnose, examine, keyOf } from "../doctor.ts";
import { type Child, h } from "../dom.ts";
import { cellsOf, filtersIn, isGpu, readFleet } from "../fleet.ts";
import { gpuName, time } from "../format.ts";
import { jobLink } from "../links.ts";
import { type Visit, link, spanOf } from "../location.ts";
import { rooflines } from "../roofline.ts";
import { empty, heading, panel } from "../widgets.ts";
import { examined, findingsWhere, notSeen, signalCards } from "./subject.ts";

export function gpuView({ params, signal }: Visit): Child {
  const span = spanOf(params);
  const fields = { ...filtersIn(params), ...span };
  return panel(signal, async () => {
    const fleet = await readFleet({ ...fields, cells: 1 }, signal);
    const [gpu] = cellsOf(fleet);
    if (!gpu)
      return notSeen(
        gpuName({ host: params.get("host") ?? "", gpu: params.get("gpu") ?? "", uuid: params.get("uuid") ?? "" }),
        span,
      );
    if (!isGpu(gpu)) {
      return [
        heading("Several GPUs"),
        empty(h("a", { href: link("fleet", fields) }, `See all ${gpu.gpus} that match`)),
      ];
    }
    const about: Child[] = [
      gpu.model,
      gpu.region,
      gpu.uuid && h("code", {}, gpu.uuid),
      gpu.job && ["last ran ", jobLink(gpu.job, gpu.tenant)],
      `last seen ${time(fleet.end, "second")}`,
    ];
    const findings = async () =>
      findingsWhere(await diagnose(span), ({ gpus }) => gpus.some((one) => keyOf(one) === keyOf(gpu)));
    const roofline = async () => {
      if (!fleet.query) return empty("It reports no activity, so there is nothing to place.");
      // The server has quoted the labels that pick this GPU.
      const selector = /\{.*/s.exec(fleet.query)?.[0];
      return rooflines((await examine(span.range, span.end ?? fleet.end, selector, signal)).rooflines, []);
    };
    return [
      heading(
        gpuName(gpu),
        about.filter(Boolean).map((part, i) => [i > 0 && " · ", part]),
        h("a", { href: link("fleet", { host: gpu.host, group: "host" }) }, "All GPUs of its host"),
      ),
      examined("Findings", findings, signal),
      signalCards({ fields }, signal),
      examined("Roofline", roofline, signal),
    ];
  });
}
