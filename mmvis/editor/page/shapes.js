// The geometry of zones, lines, arenas and the scale: their outlines, and the handles that move them.

import { state } from "./state.js";

const NEAR = 8; // pixels of the screen
const ROWS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";

export const rounded = (point) => point.map((value) => Math.round(value * 10) / 10);
export const isSame = (a, b) => a?.group === b?.group && a?.name === b?.name;
export const isNear = ([x1, y1], [x2, y2], pixels = NEAR) =>
  Math.hypot(x1 - x2, y1 - y2) * state.camera.scale < pixels;
export const radiusTo = ([x1, y1], [x2, y2]) => Math.hypot((x2 - x1) * state.video.aspect, y2 - y1);

/** Lists the video's shapes, each with its group and name, and with any handle that is moved. */
export function shapes() {
  const { arena } = state.overview;
  const moves = [...state.sent, state.draft].filter((draft) => draft?.kind === "handle");
  return ["arenas", "zones", "lines", "scale"].flatMap((group) =>
    [arena[group] ?? []].flat().map((fields) => {
      const shape = { group, name: "", ...fields };
      return Object.assign(
        shape,
        ...moves.filter((x) => isSame(x.shape, shape)).map((x) => x.fields),
      );
    })
  );
}

export function titleOf({ group, name, length, unit, grid }) {
  if (group === "scale") return `${length} ${unit}`;
  return grid ? `${name} A1 to ${wellName(grid.rows - 1, grid.columns - 1)}`.trim() : name;
}

const wellName = (row, column) => `${row < 26 ? "" : "A"}${ROWS[row % 26]}${column + 1}`;

/** Gives the middle of the box round a circle or a polygon. */
export function middleOf({ centre, polygon }) {
  return centre ?? [0, 1].map((axis) => {
    const values = polygon.map((corner) => corner[axis]);
    return (Math.min(...values) + Math.max(...values)) / 2;
  });
}

/** Gives the middles of an arena's copies in its grid, as mmvis measure lays them out. */
function middlesOf(arena) {
  const [first, { rows = 1, columns = 1, end_of_row, end_of_column }] = [
    middleOf(arena),
    arena.grid ?? {},
  ];
  const part = (end, at, count, axis) => at && (end[axis] - first[axis]) * at / (count - 1);
  return Array.from(
    { length: rows * columns },
    (_, at) =>
      first.map((value, axis) =>
        value + part(end_of_row, at % columns, columns, axis) +
        part(end_of_column, Math.floor(at / columns), rows, axis)
      ),
  );
}

/** Gives a shape's outline in the frame's pixels, with its copies in a grid or in each arena. */
export function outlineOf(shape) {
  const { centre, radius, polygon, points, grid, in_each_arena } = shape;
  const [one, all] = [new Path2D(), new Path2D()];
  if (centre) one.ellipse(...centre, radius / state.video.aspect, radius, 0, 0, 2 * Math.PI);
  for (const point of polygon ?? points ?? []) one.lineTo(...point);
  if (polygon) one.closePath();
  const arenas = grid ? [shape] : in_each_arena ? shapes().filter((x) => x.group === "arenas") : [];
  const middles = arenas.flatMap(middlesOf);
  for (const [x, y] of middles) all.addPath(one, { e: x - middles[0][0], f: y - middles[0][1] });
  return middles.length ? all : one;
}

/** Lists a shape's handles. `moved` gives the fields that change if one is dragged to a point. */
export function handlesOf(shape) {
  const { centre, radius, grid } = shape;
  const corners = ["polygon", "points"].flatMap((key) =>
    (shape[key] ?? []).map((point, at) => ({
      point,
      moved: (to) => ({ [key]: shape[key].with(at, to) }),
    }))
  );
  const circle = !centre ? [] : [{ point: centre, moved: (to) => ({ centre: to }) }, {
    point: [centre[0], centre[1] + radius],
    moved: (to) => ({ radius: Math.max(...rounded([radiusTo(centre, to), 1])) }),
  }];
  const ends = [grid?.columns > 1 && "end_of_row", grid?.rows > 1 && "end_of_column"]
    .filter(Boolean)
    .map((key) => ({ point: grid[key], moved: (to) => ({ grid: { ...grid, [key]: to } }) }));
  return [...corners, ...circle, ...ends].map((handle) => ({ shape, ...handle }));
}

/** Finds the handle at a point. Of several there, it is that of the selected shape. */
export function handleAt(point) {
  const near = shapes().flatMap(handlesOf).filter((handle) => isNear(handle.point, point));
  return near.find(({ shape }) => isSame(shape, state.shape)) ?? near.at(-1);
}

const probe = new OffscreenCanvas(1, 1).getContext("2d");

/** Finds the shape whose outline is at a point, or else the last one that holds the point. */
export function shapeAt(point) {
  probe.lineWidth = 2 * NEAR / state.camera.scale;
  return shapes().findLast((shape) => probe.isPointInStroke(outlineOf(shape), ...point)) ??
    shapes().findLast((shape) => probe.isPointInPath(outlineOf(shape), ...point));
}
