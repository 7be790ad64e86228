// The parts of the page that need no browser.
import assert from "node:assert/strict";
import { test } from "node:test";
import { csv } from "../src/csv.ts";
import { bytes, duration, number, seriesName, watts } from "../src/format.ts";
import { layOut, neighbour } from "../src/map_layout.ts";
import { mistakeIn } from "../src/mistake.ts";
import { align } from "../src/query.ts";

test("CSV keeps text from being a formula, and numbers as they are", () => {
  const row = ["=1+1", " +1", "-1", "@a", "\tb", 'c"d', "e,f", "g\nh", "a;=1", "i-j", -1.5, null];
  assert.equal(csv([row]), `\uFEFF'=1+1,' +1,'-1,'@a,"'\tb","c""d","e,f","g\nh","a;=1",i-j,-1.5,\r\n`);
});

test("numbers change their unit before they round up to the next", () => {
  assert.deepEqual([999.4, 999.6, 1.29e6, 0].map(watts), ["999 W", "1 kW", "1.29 MW", "0 W"]);
  assert.deepEqual([0.0042, 59.7, 3599, 3720, 7 * 86_400].map(duration), [
    "4.2 ms",
    "1 min",
    "1 h",
    "1 h 2 min",
    "7 d",
  ]);
  assert.deepEqual([bytes(3 * 2 ** 30), number(1234567.8), number(-0.00001234)], ["3 GiB", "1,234,568", "-1.23e-5"]);
});

test("a series is named as PromQL reads it", () => {
  assert.equal(seriesName({ __name__: "up" }), "up");
  assert.equal(seriesName({}), "{}");
  assert.equal(seriesName({ __name__: "gpu.power", "a b": 'c"\\' }), String.raw`{"gpu.power", "a b"="c\"\\"}`);
});

test("a mistake is found behind letters of several bytes, on later lines and at the end", () => {
  const marked = (query: string, error: string) =>
    query.slice(mistakeIn(query, error).from, mistakeIn(query, error).to);
  assert.equal(marked('up{a="é😀"} + oops(1)', "1:18: parse error: unknown function"), "oops");
  assert.equal(marked("up +\n  oops(1)", "2:3: parse error: unknown function"), "oops");
  assert.equal(marked("sum(up[5m] ", "1:12: parse error: unclosed left parenthesis"), "]");
  assert.equal(marked("up", "the query is too long"), "up");
});

test("a step that a series lacks breaks its line, and raw samples at other times do not", () => {
  const series = (...values: [number, string][]) => ({ metric: {}, values });
  const all = [series([0, "1"], [30, "+Inf"]), series([30, "2"])];
  assert.deepEqual(align(all, 10), {
    times: [0, 10, 30],
    values: [
      [1, null, null],
      [null, null, 2],
    ],
  });
  assert.deepEqual(align(all), {
    times: [0, 30],
    values: [
      [1, null],
      [undefined, 2],
    ],
  });
});

test("cells never overlap or leave the width, and the arrow keys reach all of them", () => {
  for (const sizes of [[1], [8, 8, 8], [300, 1, 17, 64], new Array<number>(40).fill(7)]) {
    for (const width of [120, 333, 1000]) {
      const layout = layOut(sizes, width, 480);
      const { cells, pitch, height } = layout;
      assert.equal(
        cells.length,
        sizes.reduce((sum, size) => sum + size),
      );
      for (const cell of cells) {
        assert.ok(cell.x + pitch <= width + 1 && cell.y + pitch <= height);
        assert.equal(
          cells.filter(({ x, y }) => Math.abs(x - cell.x) < pitch && Math.abs(y - cell.y) < pitch).length,
          1,
        );
      }
      const reached = new Set([0]);
      for (const from of reached) {
        for (const towards of [-1, 1].flatMap((way) => [
          { x: way, y: 0 },
          { x: 0, y: way },
        ]))
          reached.add(neighbour(layout, from, towards));
      }
      assert.equal(reached.size, cells.length);
    }
  }
});
