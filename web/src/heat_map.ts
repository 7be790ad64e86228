// Draws a fleet's cells on a canvas, and lets a pointer or the arrow keys pick one.
import type { Severity } from "./doctor.ts";
import { type Child, fill, h, watchSize } from "./dom.ts";
import { type Cell, type Fleet, type Group, cellsOf } from "./fleet.ts";
import { count } from "./format.ts";
import { go } from "./location.ts";
import { type Layout, type Point, layOut, neighbour } from "./map_layout.ts";
import { colour, ramp } from "./theme.ts";

export interface Scale {
  min: number;
  max: number;
}

export interface MapTexts {
  groupTitle: (group: Group) => string;
  groupAddress: (group: Group) => string;
  cellAddress: (cell: Cell, group: Group) => string;
  describe: (cell: Cell) => Child;
  /** For a cell with room for two short lines. */
  caption: (cell: Cell) => [name: string, value: string];
  severityOf: (cell: Cell) => Severity | undefined;
}

const TITLE_TAIL = 5;
const CAPTIONED_SIZE_MIN = 56;
const DIRECTIONS: Record<string, Point | undefined> = {
  ArrowLeft: { x: -1, y: 0 },
  ArrowRight: { x: 1, y: 0 },
  ArrowUp: { x: 0, y: -1 },
  ArrowDown: { x: 0, y: 1 },
};

export class HeatMap {
  readonly element: HTMLElement;
  readonly #texts: MapTexts;
  readonly #canvas = h("canvas", {
    tabindex: 0,
    role: "application",
    "aria-label": "Heat map of GPUs. Arrow keys move, Enter opens a cell, and Shift+Enter opens its group.",
  });
  readonly #titles = h("div");
  readonly #cursor = h("div", { class: "cursor", hidden: true });
  readonly #tip = h("div", { class: "tip", role: "status", hidden: true });
  #groups: Group[] = [];
  #cells: Cell[] = [];
  #layout: Layout = layOut([], 0, 0);
  #scale: Scale = { min: 0, max: 1 };
  #step = 0;
  #picked = -1;

  constructor(texts: MapTexts) {
    this.#texts = texts;
    this.element = h("div", { class: "map" }, this.#canvas, this.#titles, this.#cursor, this.#tip);
    const canvas = this.#canvas;
    canvas.onpointermove = (event) => this.#pick(this.#cellAt(event));
    canvas.onpointerleave = canvas.onblur = () => this.#pick(-1);
    canvas.onfocus = () => this.#pick(canvas.matches(":focus-visible") ? 0 : this.#picked);
    canvas.onclick = (event) => this.#open(this.#cellAt(event), false);
    canvas.onkeydown = (event) => this.#press(event);
    watchSize(this.element, () => this.#arrange());
  }

  show(fleet: Fleet, scale: Scale, step: number): void {
    this.#groups = fleet.groups;
    this.#cells = cellsOf(fleet);
    this.#scale = scale;
    this.#step = step;
    this.#arrange();
  }

  draw(step: number): void {
    this.#step = step;
    const context = this.#canvas.getContext("2d");
    if (!context || !this.element.isConnected) return;
    const { pitch, cells: corners } = this.#layout;
    const size = pitch - (pitch < 14 ? 1 : 2);
    const shades = ramp();
    const { min, max } = this.#scale;
    const isCaptioned = size >= CAPTIONED_SIZE_MIN;
    const [absent, surface, text] = [colour("peer"), colour("surface"), colour("text")];
    const [critical, warning] = [colour("critical"), colour("mark")];
    context.reset();
    context.scale(devicePixelRatio, devicePixelRatio);
    corners.forEach(({ x, y }, i) => {
      const cell = this.#cells[i];
      const value = cell?.values[step];
      const position = Math.min(Math.max(((value ?? min) - min) / (max - min), 0), 1);
      if (value == null) {
        context.strokeStyle = absent;
        context.strokeRect(x + 0.5, y + 0.5, size - 1, size - 1);
      } else {
        context.fillStyle = shades[Math.round(position * (shades.length - 1))] ?? absent;
        context.fillRect(x, y, size, size);
      }
      if (cell && isCaptioned) {
        context.fillStyle = position > 0.7 ? surface : text;
        writeCaption(context, this.#texts.caption(cell), { x, y }, size);
      }
      const severity = cell && this.#texts.severityOf(cell);
      if (severity === undefined) return;
      context.fillStyle = severity === "critical" ? critical : warning;
      context.strokeStyle = surface;
      const centre = isCaptioned ? { x: x + size - 11, y: y + 12 } : { x: x + size / 2, y: y + size / 2 };
      traceMark(context, severity, centre, Math.min(size, 18));
      context.fill();
      context.stroke();
    });
    this.#canvas.dataset.cells = String(corners.length);
    this.#pick(this.#picked);
  }

  #arrange(): void {
    const { clientWidth, clientHeight } = this.element;
    if (clientWidth === 0) return;
    const sizes = this.#groups.map((group) => group.cells.length);
    const layout = (this.#layout = layOut(sizes, clientWidth, clientHeight));
    this.#canvas.width = clientWidth * devicePixelRatio;
    this.#canvas.height = layout.height * devicePixelRatio;
    this.#canvas.style.cssText = `width: ${clientWidth}px; height: ${layout.height}px`;
    const titles = this.#groups.map((group, i) => {
      const { x = 0, y = 0 } = layout.groups[i] ?? {};
      const title = this.#texts.groupTitle(group);
      const style = `left: ${x}px; top: ${y}px; max-width: ${layout.groupWidth}px`;
      // Names mostly differ at their ends, so a long one loses its middle.
      const letters = Array.from(title);
      const parts = [h("span", {}, letters.slice(0, -TITLE_TAIL).join("")), letters.slice(-TITLE_TAIL).join("")];
      const size = layout.groupWidth > 220 && h("small", { class: "muted" }, count(group.gpus, "GPU"));
      return h("a", { href: this.#texts.groupAddress(group), title, style, tabindex: -1 }, parts, size);
    });
    fill(this.#titles, titles);
    this.draw(this.#step);
  }

  #cellAt({ offsetX, offsetY }: MouseEvent): number {
    const { cells, pitch } = this.#layout;
    return cells.findIndex(({ x, y }) => offsetX >= x && offsetX < x + pitch && offsetY >= y && offsetY < y + pitch);
  }

  #pick(index: number): void {
    this.#picked = index;
    const cell = this.#cells[index];
    const corner = this.#layout.cells[index];
    this.#cursor.hidden = this.#tip.hidden = !cell || !corner;
    this.#canvas.classList.toggle("picking", cell !== undefined);
    if (!cell || !corner) return;
    const { pitch } = this.#layout;
    this.#cursor.style.cssText = `left: ${corner.x - 1}px; top: ${corner.y - 1}px; width: ${pitch}px; height: ${pitch}px`;
    fill(this.#tip, this.#texts.describe(cell));
    const { right, left, top } = this.#cursor.getBoundingClientRect();
    const { offsetWidth, offsetHeight } = this.#tip;
    const x = right + offsetWidth + 20 < innerWidth ? right + 10 : Math.max(left - offsetWidth - 10, 0);
    this.#tip.style.cssText = `left: ${x}px; top: ${Math.min(top, innerHeight - offsetHeight - 10)}px`;
  }

  #open(index: number, opensGroup: boolean): void {
    const cell = this.#cells[index];
    const group = cell && this.#groups.find(({ cells }) => cells.includes(cell));
    if (cell && group) go(opensGroup ? this.#texts.groupAddress(group) : this.#texts.cellAddress(cell, group));
  }

  #press(event: KeyboardEvent): void {
    const towards = DIRECTIONS[event.key];
    if (event.key === "Enter") this.#open(this.#picked, event.shiftKey);
    if (towards === undefined || event.altKey) return;
    event.preventDefault();
    this.#pick(this.#picked < 0 ? 0 : neighbour(this.#layout, this.#picked, towards));
    this.#cursor.scrollIntoView({ block: "nearest" });
    this.#pick(this.#picked);
  }
}

function writeCaption(
  context: CanvasRenderingContext2D,
  [name, value]: [string, string],
  { x, y }: Point,
  size: number,
): void {
  context.font = "11px system-ui, sans-serif";
  context.fillText(name, x + 5, y + 16, size - 24);
  context.font = `600 ${Math.round(size / 5)}px system-ui, sans-serif`;
  context.fillText(value, x + 5, y + size - 8, size - 10);
}

// A diamond or a dot, so that the two differ in more than colour.
function traceMark(context: CanvasRenderingContext2D, severity: Severity, { x, y }: Point, size: number): void {
  context.beginPath();
  if (severity !== "critical") {
    context.arc(x, y, 0.24 * size, 0, 2 * Math.PI);
    return;
  }
  const reach = 0.48 * size;
  context.moveTo(x - reach, y);
  context.lineTo(x, y - reach);
  context.lineTo(x + reach, y);
  context.lineTo(x, y + reach);
  context.closePath();
}
