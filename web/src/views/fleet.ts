// Every GPU as a cell. One answer holds all steps, so a drag through time asks the server for nothing.
import { type Diagnosis, FRESH_MS, type Finding, diagnose, keyOf } from "../doctor.ts";
import { type Child, fill, h } from "../dom.ts";
import {
  type Cell,
  type Facet,
  type Fleet,
  type Group,
  endOfStep,
  filtersIn,
  isGpu,
  readFleet,
  signalOf,
  stepsOf,
} from "../fleet.ts";
import { count, duration, gpuName, known, number, si, time } from "../format.ts";
import { HeatMap } from "../heat_map.ts";
import { gpuAddress, titleOf } from "../links.ts";
import { type Span, type Visit, changed, link, secondsIn, spanOf } from "../location.ts";
import { Timeline } from "../timeline.ts";
import { badge, button, card, empty, failure, loading, repeat } from "../widgets.ts";
import { firstFindings, totalTiles, wasteTile } from "./fleet_summary.ts";
import { GROUPINGS, choices, legend, mergeChoice, nameOfRange, scaleOf } from "./fleet_toolbar.ts";
import { welcome } from "./welcome.ts";

const REFRESH_MS = 3000;
// Data older than this is not called live.
const LIVE_SECONDS = 120;

class FleetView {
  readonly element = h("div", { class: "fleet" });
  readonly #visit: Visit;
  readonly #span: Span;
  readonly #signal: string;
  readonly #group: Facet;
  readonly #isFiltered: boolean;

  readonly #totals = h("div", { class: "contents" }, totalTiles(undefined, 0));
  readonly #waste = h("div", { class: "contents" });
  readonly #merging = h("span", { class: "contents" });
  readonly #legend = h("div", { class: "map-legend muted" });
  readonly #problem = h("div");
  readonly #stage = h("div", { class: "stage" }, loading());
  readonly #clock = h("span", { class: "clock" });
  readonly #effort = h("span", { class: "muted effort" });
  readonly #findings = h("div", { class: "scrolling" }, loading("The doctor is examining the fleet…"));
  readonly #findingsLink = h("a", { href: link("findings") });
  readonly #parts: HTMLElement[];
  readonly #timeline = new Timeline(
    (step) => this.#moveTo(step),
    () => this.#settle(),
  );
  readonly #map = new HeatMap({
    groupTitle: ({ name, last_name: last }) => (name === last ? "" : "from ") + nameOfRange(this.#group, name),
    groupAddress: (group) => this.#groupAddress(group),
    cellAddress: (cell, group) => this.#cellAddress(cell, group),
    describe: (cell) => this.#describe(cell),
    caption: (cell) => [
      isGpu(cell) ? `GPU ${cell.gpu}` : count(cell.gpus, "GPU"),
      known(cell.values[this.#step], signalOf(this.#signal).format),
    ],
    severityOf: (cell) => {
      const severities = this.#findingsAt(cell).map(({ severity }) => severity);
      return (["critical", "warning"] as const).find((severity) => severities.includes(severity));
    },
  });

  #fleet: Fleet | undefined;
  #diagnosis: Diagnosis | undefined;
  #findingsByGpu = new Map<string, Finding[]>();
  #step = 0;
  /** The time that the user has dragged to; undefined at the end. */
  #at: number | undefined;
  #loading = new AbortController();
  #isExamining = false;

  constructor(visit: Visit) {
    const { params, signal } = visit;
    this.#visit = visit;
    this.#span = spanOf(params);
    this.#at = secondsIn(params, "at");
    this.#signal = params.get("signal") || "utilization";
    this.#group = GROUPINGS.find((facet) => facet === params.get("group")) ?? "region";
    this.#isFiltered = Object.keys(filtersIn(params)).length > 0;
    fill(this.#waste, wasteTile(undefined, "examining…", this.#isFiltered));
    this.#parts = [
      h("h1", { class: "unseen" }, "Fleet"),
      h("div", { class: "tiles" }, this.#totals, this.#waste),
      h(
        "section",
        { class: "card map-card", "aria-label": "Heat map" },
        h(
          "header",
          {},
          h("div", { class: "tools" }, choices(visit, this.#signal, this.#group), this.#merging),
          this.#legend,
        ),
        this.#problem,
        this.#stage,
        h("footer", {}, h("div", { class: "spread" }, this.#clock, this.#effort), this.#timeline.element),
      ),
      card("Findings", this.#findings, this.#findingsLink),
    ];
    fill(this.element, this.#parts);
    void this.#load().then(() => {
      repeat(signal, REFRESH_MS, async () => {
        if (this.#isFollowing && !this.#timeline.isHeld) await this.#load();
      });
    });
    repeat(signal, FRESH_MS / 2, async () => {
      if (this.#isFollowing && this.#fleet) await this.#examine(this.#fleet);
    });
  }

  get #isFollowing(): boolean {
    return this.#span.end === undefined && this.#at === undefined;
  }

  async #load(): Promise<void> {
    this.#loading.abort();
    this.#loading = new AbortController();
    const signal = AbortSignal.any([this.#visit.signal, this.#loading.signal]);
    const { params } = this.#visit;
    const fields = { ...filtersIn(params), signal: this.#signal, group: this.#group, merge: params.get("merge") };
    // While it is paused, the steps stay where they are.
    const end = this.#span.end ?? (this.#at === undefined ? undefined : this.#fleet?.end);
    try {
      const fleet = await readFleet({ ...fields, range: this.#span.range, end, at: this.#at }, signal);
      if (signal.aborted) return;
      fill(this.#problem);
      this.#show(fleet);
    } catch (error) {
      if (signal.aborted) return;
      fill(
        this.#problem,
        failure(error, () => void this.#load()),
      );
      if (this.#fleet)
        fill(this.#clock, badge("warning", "Not updating"), time(endOfStep(this.#fleet, this.#step), "second"));
      else this.#showNoMap(undefined);
    }
  }

  #showNoMap(reason: Child): void {
    if (!this.element.contains(this.#stage)) fill(this.element, this.#parts);
    fill(this.#stage, reason);
    fill(this.#findings, empty("Nothing was examined."));
    fill(this.#waste, wasteTile(undefined, "", this.#isFiltered));
  }

  #show(fleet: Fleet): void {
    if (fleet.gpus === 0) {
      this.#fleet = undefined;
      if (this.#isFiltered) this.#showNoMap(empty("No GPU passes these filters in this time."));
      else if (!this.element.querySelector(".welcome")) fill(this.element, welcome(this.#span, this.#visit.signal));
      return;
    }
    // A shared link may be older than the range.
    if (this.#at !== undefined && this.#span.end === undefined && this.#at <= fleet.end - this.#span.range) {
      location.replace(changed({ end: this.#at + this.#span.range / 2 }));
      return;
    }
    const isFirst = !this.#fleet;
    this.#fleet = fleet;
    if (!this.element.contains(this.#stage)) fill(this.element, this.#parts);
    if (isFirst) {
      fill(this.#stage, this.#map.element);
      fill(this.#merging, mergeChoice(fleet, this.#visit.params.get("merge") ?? "mean"));
    }
    const step = Math.ceil(((this.#at ?? fleet.end) - fleet.start) / fleet.step - 1e-3) - 1;
    this.#step = Math.min(Math.max(step, 0), stepsOf(fleet) - 1);
    const scale = scaleOf(fleet, this.#signal);
    const { samples, seconds, backend } = fleet.effort;
    fill(this.#legend, legend(fleet, this.#signal, scale));
    fill(
      this.#effort,
      `${si(samples)} samples of ${count(fleet.gpus, "GPU")} read in `,
      h("strong", {}, duration(seconds)),
      ` on the ${backend === "cuda" ? "GPU" : "CPU"}`,
    );
    this.#timeline.show(fleet);
    this.#showStep(fleet);
    this.#map.show(fleet, scale ?? { min: 0, max: 1 }, this.#step);
    // On a small machine the doctor would take the cores that paint the map.
    if (isFirst) requestAnimationFrame(() => setTimeout(() => void this.#examine(fleet)));
  }

  #showStep(fleet: Fleet): void {
    const text = time(endOfStep(fleet, this.#step), "second");
    const age = Date.now() / 1000 - fleet.end;
    const state = age < LIVE_SECONDS ? badge("good", "Live") : badge("info", `Newest data, ${duration(age)} old`);
    const hint = h("small", { class: "muted" }, "Drag along the utilization below to look back");
    const resume = button(this.#span.end === undefined ? "Back to live" : "To the end", () => {
      this.#moveTo(stepsOf(fleet) - 1);
      this.#settle();
      document.getElementById("timeline")?.focus();
    });
    fill(this.#clock, h("strong", {}, text), this.#isFollowing && state, this.#at === undefined ? hint : resume);
    fill(this.#totals, totalTiles(fleet, this.#step));
    this.#timeline.pointAt(this.#step, text);
  }

  #moveTo(step: number): void {
    if (!this.#fleet) return;
    this.#loading.abort();
    this.#step = step;
    this.#at = step === stepsOf(this.#fleet) - 1 ? undefined : endOfStep(this.#fleet, step);
    this.#showStep(this.#fleet);
    this.#map.draw(step);
  }

  // Owners are those of one time, so they are asked for again.
  #settle(): void {
    history.replaceState(null, "", changed({ at: this.#at ?? null }));
    void this.#load();
  }

  async #examine(fleet: Fleet): Promise<void> {
    if (this.#isExamining) return;
    this.#isExamining = true;
    try {
      const diagnosis = await diagnose(this.#span, this.#isFiltered ? undefined : fleet.end);
      if (diagnosis !== this.#diagnosis && !this.#visit.signal.aborted) this.#showDiagnosis(diagnosis);
    } catch (error) {
      this.#diagnosis = undefined;
      fill(this.#waste, wasteTile(undefined, "the doctor failed", this.#isFiltered));
      fill(
        this.#findings,
        failure(error, () => void this.#examine(fleet)),
      );
    } finally {
      this.#isExamining = false;
    }
  }

  #showDiagnosis(diagnosis: Diagnosis): void {
    this.#diagnosis = diagnosis;
    this.#findingsByGpu = new Map();
    for (const finding of diagnosis.findings) {
      for (const key of finding.gpus.map(keyOf)) {
        this.#findingsByGpu.set(key, [...(this.#findingsByGpu.get(key) ?? []), finding]);
      }
    }
    fill(this.#waste, wasteTile(diagnosis, "", this.#isFiltered));
    if (!this.#findings.querySelector("a:focus")) fill(this.#findings, firstFindings(diagnosis));
    const { length } = diagnosis.findings;
    fill(
      this.#findingsLink,
      length > 0 ? `All ${number(length)}${this.#isFiltered ? " of the fleet" : ""}` : "Details",
    );
    this.#map.draw(this.#step);
  }

  #findingsAt(cell: Cell): Finding[] {
    const fleet = this.#fleet;
    if (!fleet || !isGpu(cell) || fleet.gpus_per_cell > 1) return [];
    const now = endOfStep(fleet, this.#step);
    const findings = this.#findingsByGpu.get(keyOf(cell)) ?? [];
    return findings.filter(({ start, end, ongoing }) => start <= now && (ongoing || end > now - fleet.step));
  }

  #describe(cell: Cell): Child {
    const { title, format } = signalOf(this.#signal);
    const value = h("div", {}, `${title} `, h("strong", {}, known(cell.values[this.#step], format)));
    const note = (...parts: string[]) => h("div", { class: "muted" }, parts.filter(Boolean).join(" · "));
    if (!isGpu(cell)) {
      return [h("strong", {}, count(cell.gpus, "GPU")), value, note(nameOfRange("host", cell.host, cell.last_host))];
    }
    const findings = this.#findingsAt(cell).map((finding) => badge(finding.severity, titleOf(finding)));
    return [
      h("strong", {}, gpuName(cell)),
      value,
      note(cell.job, cell.tenant),
      note(cell.model, cell.region),
      findings,
    ];
  }

  #filterFor({ name, last_name: last }: Group): Record<string, string[]> {
    return { [this.#group]: name === last ? [name] : [name, last] };
  }

  #groupAddress(group: Group): string {
    const isOne = group.name === group.last_name;
    if (isOne && this.#group === "job" && group.name) return link("job", { job: group.name });
    return changed({ ...this.#filterFor(group), group: isOne ? "host" : this.#group });
  }

  #cellAddress(cell: Cell, group: Group): string {
    if (isGpu(cell)) return gpuAddress(cell);
    return changed({ ...this.#filterFor(group), host: [...new Set([cell.host, cell.last_host])], group: "host" });
  }
}

export function fleetView(visit: Visit): HTMLElement {
  document.title = "Fleet · Kiln";
  return new FleetView(visit).element;
}
