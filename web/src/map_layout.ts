// Where the heat map's groups and cells lie, in CSS pixels.

export interface Point {
  x: number;
  y: number;
}

export interface Layout {
  /** From one cell to the next. */
  pitch: number;
  groupWidth: number;
  height: number;
  /** The top left corners, of the groups' titles and of all cells in their order. */
  groups: Point[];
  cells: Point[];
}

const TITLE_HEIGHT = 19;
const GAP = 12;
const GROUP_WIDTH_MIN = 100;
const PITCH = { min: 9, max: 110, whenScrolling: 13 };
// A row holds whole hosts of the usual size, so that a host is a run of cells.
const HOST = 8;

function arrange(sizes: number[], width: number, pitch: number, across: number) {
  const groupWidth = (width - GAP * (across - 1)) / across;
  const columns = Math.floor(groupWidth / pitch / HOST) * HOST;
  const bottoms = new Array<number>(across).fill(0);
  const groups = sizes.map((size) => {
    const y = Math.min(...bottoms);
    const lane = bottoms.indexOf(y);
    bottoms[lane] = y + TITLE_HEIGHT + Math.ceil(size / columns) * pitch + GAP / 2;
    return { x: Math.round(lane * (groupWidth + GAP)), y };
  });
  return { pitch, groupWidth, columns, groups, height: Math.max(...bottoms) };
}

function lowest(sizes: number[], width: number, pitch: number): ReturnType<typeof arrange> {
  const acrossMax = Math.min(sizes.length, (width + GAP) / (Math.max(GROUP_WIDTH_MIN, HOST * pitch) + GAP));
  let best = arrange(sizes, width, pitch, 1);
  for (let across = 2; across <= acrossMax; ++across) {
    const other = arrange(sizes, width, pitch, across);
    if (other.height < best.height) best = other;
  }
  return best;
}

/** With the largest cells that fit `height`. If none do, it is higher. `sizes` counts each group's cells. */
export function layOut(sizes: number[], room: number, height: number): Layout {
  const width = Math.max(room, HOST * PITCH.whenScrolling);
  let best = lowest(sizes, width, PITCH.whenScrolling);
  for (let pitch = Math.min(PITCH.max, Math.floor(width / HOST)); pitch >= PITCH.min; --pitch) {
    const other = lowest(sizes, width, pitch);
    if (other.height > height) continue;
    best = other;
    break;
  }
  const { pitch, columns } = best;
  const cells = best.groups.flatMap(({ x, y }, group) =>
    Array.from({ length: sizes[group] ?? 0 }, (_, i) => ({
      x: x + (i % columns) * pitch,
      y: y + TITLE_HEIGHT + Math.floor(i / columns) * pitch,
    })),
  );
  return { ...best, cells };
}

/** The nearest cell in that direction, or else the same. */
export function neighbour({ cells }: Layout, from: number, towards: Point): number {
  const origin = cells[from] ?? { x: 0, y: 0 };
  let best = { cell: from, distance: Infinity };
  cells.forEach(({ x, y }, cell) => {
    const ahead = (x - origin.x) * towards.x + (y - origin.y) * towards.y;
    const aside = Math.abs((x - origin.x) * towards.y + (y - origin.y) * towards.x);
    const distance = ahead + 5 * aside;
    if (ahead > 0 && distance < best.distance) best = { cell, distance };
  });
  return best.cell;
}
