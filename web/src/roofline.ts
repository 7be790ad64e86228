// Work against its intensity, under the ceilings of a card, on logarithmic axes.
import type { Roofline } from "./doctor.ts";
import { type Child, h, svg } from "./dom.ts";
import { byteRate, count, known, number, share, si } from "./format.ts";
import { empty, facts } from "./widgets.ts";

const BOX = { width: 640, height: 290, left: 84, right: 16, top: 14, bottom: 42 };
const OTHERS_MAX = 300;
const flops = (value: number) => si(value, "FLOP/s");

type Placed = Roofline & { flops: number; flops_per_byte: number; ceilings: NonNullable<Roofline["ceilings"]> };
const isPlaced = (line: Roofline): line is Placed => Boolean(line.flops && line.flops_per_byte && line.ceilings);
const nameOf = ({ job, host }: Roofline) => job || host || "Unnamed work";

/** The powers of ten that enclose `values`, and where a value lies between two pixels. */
function logAxis(values: number[], from: number, to: number) {
  const low = Math.floor(Math.log10(Math.min(...values)));
  const high = Math.log10(Math.max(...values) * 1.8);
  const ticks = Array.from({ length: Math.floor(high) - low + 1 }, (_, i) => 10 ** (low + i));
  const at = (value: number) => from + ((Math.log10(value) - low) / (high - low)) * (to - from);
  return { min: 10 ** low, max: 10 ** high, ticks, at };
}

function plot(own: [Placed, ...Placed[]], others: Placed[]): SVGElement {
  const { tensor_flops: tensor, fp32_flops: fp32, memory_bytes_per_second: memory } = own[0].ceilings;
  const [right, floor] = [BOX.width - BOX.right, BOX.height - BOX.bottom];
  const x = logAxis([1, (8 * tensor) / memory, ...own.map((line) => line.flops_per_byte)], BOX.left, right);
  const y = logAxis([memory * x.min, tensor, ...own.map((line) => line.flops)], floor, BOX.top);
  const text = (atX: number, atY: number, anchor: string, content: string, more = {}) =>
    svg("text", { x: atX, y: atY, "text-anchor": anchor, ...more }, content);
  const ceiling = (name: string, peak: number) => [
    svg("line", { class: `roof ${name}`, x1: x.at(peak / memory), x2: right, y1: y.at(peak), y2: y.at(peak) }),
    text(right, y.at(peak) - 6, "end", `${name} ${flops(peak)}`),
  ];
  const point = (line: Placed, name: string, r: number) =>
    svg(
      "circle",
      { class: name, cx: x.at(line.flops_per_byte), cy: y.at(line.flops), r },
      svg("title", {}, nameOf(line)),
    );
  const slope = { x1: BOX.left, y1: y.at(memory * x.min), x2: x.at(tensor / memory), y2: y.at(tensor) };
  const [slopeX, slopeY] = [slope.x1 + 0.22 * (slope.x2 - slope.x1), slope.y1 + 0.22 * (slope.y2 - slope.y1) - 8];
  const degrees = (Math.atan2(slope.y2 - slope.y1, slope.x2 - slope.x1) * 180) / Math.PI;
  const isInside = (line: Placed) =>
    line.flops >= y.min && line.flops_per_byte >= x.min && line.flops_per_byte <= x.max;

  return svg(
    "svg",
    { class: "roofline", viewBox: `0 0 ${BOX.width} ${BOX.height}`, role: "img", "aria-label": "Roofline plot" },
    x.ticks.map((tick) => [
      svg("line", { x1: x.at(tick), x2: x.at(tick), y1: BOX.top, y2: floor }),
      text(x.at(tick), floor + 16, "middle", number(tick)),
    ]),
    y.ticks.map((tick) => [
      svg("line", { x1: BOX.left, x2: right, y1: y.at(tick), y2: y.at(tick) }),
      text(BOX.left - 8, y.at(tick) + 4, "end", flops(tick)),
    ]),
    text((BOX.left + right) / 2, BOX.height - 6, "middle", "FLOP for each byte of memory traffic"),
    svg("line", { class: "roof", ...slope }),
    text(slopeX, slopeY, "middle", `Memory ${byteRate(memory)}`, {
      transform: `rotate(${degrees} ${slopeX} ${slopeY})`,
    }),
    ceiling("Tensor", tensor),
    ceiling("FP32", fp32),
    others.filter(isInside).map((line) => point(line, "other", 3)),
    own.map((line) => point(line, "own", 6)),
    text(x.at(own[0].flops_per_byte) + 10, y.at(own[0].flops) + 16, "start", nameOf(own[0]), { class: "own" }),
  );
}

function figure(own: [Placed, ...Placed[]], all: Roofline[]): HTMLElement {
  const [line] = own;
  const isOther = (other: Roofline) => other.model === line.model && !own.some((one) => one === other);
  const others = all.filter(isOther).filter(isPlaced).slice(0, OTHERS_MAX);
  return h(
    "div",
    { class: "beside" },
    plot(own, others),
    facts([
      ["Nearest roof", line.roof && `${line.roof}, at ${known(line.share_of_roof, share)} of it`],
      ["Arithmetic", `${flops(line.flops)} a GPU`],
      ["Memory traffic", known(line.memory_bytes_per_second, byteRate)],
      ["Intensity", `${number(line.flops_per_byte)} FLOP a byte`],
      ["Ceilings", `${line.model}, ${line.ceilings.basis === "probe" ? "as probed" : "from the catalogue"}`],
      ["Grey points", others.length > 0 && `${count(others.length, "other job")} on this model`],
      ["Not collected", line.missing_fields.length > 0 && h("code", {}, line.missing_fields.join(" "))],
    ]),
  );
}

/** A figure for each model of card among `own`, with the rest of `all` behind it. */
export function rooflines(own: Roofline[], all: Roofline[]): Child {
  const byModel = Map.groupBy(own.filter(isPlaced), (line) => line.model);
  if (byModel.size === 0)
    return empty(own[0]?.reason ?? "No work was seen in this time, so there is nothing to place.");
  return [...byModel.values()].map(([first, ...rest]) => first && figure([first, ...rest], all));
}
