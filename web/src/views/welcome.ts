// What a server with no GPUs shows.
import { h } from "../dom.ts";
import { duration } from "../format.ts";
import { type Span, changed, link } from "../location.ts";
import { card } from "../widgets.ts";

const LONG_RANGE = 30 * 86_400;

export function welcome({ range, end }: Span): HTMLElement {
  const url = new URL(".", location.href).href.slice(0, -1);
  const event = '{"Hostname": "n1", "gpu": 0, "DCGM_FI_DEV_GPU_UTIL": 97, "DCGM_FI_DEV_POWER_USAGE": 612}';
  const way = (title: string, command: string) => card(title, h("pre", { tabindex: 0 }, command));
  return h(
    "div",
    { class: "welcome" },
    h("h1", {}, "No GPUs yet"),
    h(
      "p",
      { class: "muted" },
      `None reported in this range of ${duration(range)}. Send some data in one of these ways`,
      (range < LONG_RANGE || end !== undefined) && [
        ", look at ",
        h("a", { href: changed({ range: LONG_RANGE, end: null, at: null }) }, "the last 30 days"),
      ],
      ", or ",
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
