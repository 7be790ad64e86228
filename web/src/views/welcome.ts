// What a server with no GPUs shows.
import { type Child, h } from "../dom.ts";
import { readFleet } from "../fleet.ts";
import { duration, time } from "../format.ts";
import { type Span, changed, link } from "../location.ts";
import { card, panel } from "../widgets.ts";

const CENTURY = 100 * 365 * 86_400;

// An imported log may be far older than the server's other series.
async function lastSeen(signal: AbortSignal): Promise<Child> {
  const { gpus, end } = await readFleet({ range: CENTURY, steps: 1, cells: 1 }, signal);
  const offer = h("a", { href: changed({ end, at: null }) }, `GPUs last reported at ${time(end)}. Go there.`);
  return gpus > 0 && h("p", { class: "card lead strong" }, offer);
}

export function welcome({ range }: Span, signal: AbortSignal): HTMLElement {
  const url = new URL(".", location.href).href.slice(0, -1);
  const event = '{"Hostname": "n1", "gpu": 0, "DCGM_FI_DEV_GPU_UTIL": 97, "DCGM_FI_DEV_POWER_USAGE": 612}';
  const way = (title: string, command: string) => card(title, h("pre", { tabindex: 0 }, command));
  return h(
    "div",
    { class: "welcome" },
    h("h1", {}, "No GPUs here"),
    panel(signal, () => lastSeen(signal), { waiting: "Looking further back…" }),
    h(
      "p",
      { class: "muted" },
      `None reported in this range of ${duration(range)}. Send some data in one of these ways, or `,
      h("a", { href: link("explore") }, "explore"),
      " other series.",
    ),
    way("Run the agent on a machine with GPUs", `kiln agent --url ${url}`),
    way("Scrape a dcgm-exporter", "kiln serve --scrape gpu-node:9400"),
    way("Add this to prometheus.yml", `remote_write:\n  - url: ${url}/api/v1/write`),
    way("Load a log of nvidia-smi, dcgmi or amd-smi", `kiln import gpus.csv --url ${url}`),
    way("Send one event", `curl ${url}/api/v1/events \\\n  -d '${event}'`),
    way("Or see a simulated fleet", "kiln demo"),
  );
}
