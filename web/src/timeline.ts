// A slider through a fleet's steps, over the curve of its utilization.
import { fill, h, svg } from "./dom.ts";
import { type Fleet, endOfStep, stepsOf } from "./fleet.ts";
import { time } from "./format.ts";

export class Timeline {
  readonly element: HTMLElement;
  readonly #slider = h("input", { type: "range", id: "timeline", min: 0, "aria-label": "Time" });
  readonly #curve = svg("svg", { preserveAspectRatio: "none", "aria-hidden": "true" });
  readonly #ticks = h("div", { class: "ticks muted" });
  #isHeld = false;

  /** `moved` follows a drag, and `settled` its end. */
  constructor(moved: (step: number) => void, settled: () => void) {
    this.element = h(
      "div",
      { class: "timeline" },
      h("div", { class: "track" }, this.#curve, this.#slider),
      this.#ticks,
    );
    this.#slider.oninput = () => moved(this.#slider.valueAsNumber);
    this.#slider.onchange = settled;
    this.#slider.onpointerdown = () => (this.#isHeld = true);
    this.#slider.onpointerup = this.#slider.onpointercancel = () => (this.#isHeld = false);
  }

  get isHeld(): boolean {
    return this.#isHeld;
  }

  show(fleet: Fleet): void {
    const last = stepsOf(fleet) - 1;
    this.#slider.max = String(last);
    const points = fleet.totals.utilization_percent.map((value, step) => `${step},${100 - (value ?? 0)}`).join(" ");
    this.#curve.setAttribute("viewBox", `0 0 ${Math.max(last, 1)} 100`);
    fill(this.#curve, svg("polygon", { points: `0,100 ${points} ${last},100` }), svg("polyline", { points }));
    const precision = fleet.end - fleet.start < 600 ? "second" : "minute";
    const ticks = [0, 1, 2, 3, 4].map((quarter) => time(endOfStep(fleet, (last * quarter) / 4), precision));
    fill(
      this.#ticks,
      ticks.map((tick) => h("span", {}, tick)),
    );
  }

  pointAt(step: number, text: string): void {
    this.#slider.valueAsNumber = step;
    this.#slider.setAttribute("aria-valuetext", text);
  }
}
