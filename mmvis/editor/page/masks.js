// A mask arrives as its run boundaries: where its runs begin and end, counted down the columns.

/** Adds a mask's `area` and `outline` as paths. One that has only a box gets those of the box. */
export function withPaths(mask, height) {
  const [area, outline] = [new Path2D(), new Path2D()];
  if (mask.boundaries?.length) {
    trace(columnsOf(mask.boundaries, height), area, outline);
  } else if (mask.box) {
    const [x1, y1, x2, y2] = mask.box;
    for (const path of [area, outline]) path.rect(x1, y1, x2 - x1, y2 - y1);
  }
  return { ...mask, area, outline };
}

function columnsOf(boundaries, height) {
  const columns = new Map();
  for (let at = 0; at < boundaries.length; at += 2) {
    for (let x = Math.floor(boundaries[at] / height); x * height < boundaries[at + 1]; x++) {
      if (!columns.has(x)) columns.set(x, []);
      const top = x * height;
      columns.get(x).push(
        Math.max(boundaries[at] - top, 0),
        Math.min(boundaries[at + 1] - top, height),
      );
    }
  }
  return columns;
}

function trace(columns, area, outline) {
  const line = (x1, y1, x2, y2) => {
    outline.moveTo(x1, y1);
    outline.lineTo(x2, y2);
  };
  // Two columns' boundaries, sorted together, bound the stretches in which the two differ.
  const border = (x, left = [], right = []) => {
    const ys = [...left, ...right].sort((a, b) => a - b);
    for (let at = 0; at < ys.length; at += 2) {
      if (ys[at] < ys[at + 1]) line(x, ys[at], x, ys[at + 1]);
    }
  };
  for (const [x, ys] of columns) {
    for (let at = 0; at < ys.length; at += 2) area.rect(x, ys[at], 1, ys[at + 1] - ys[at]);
    for (const y of ys) line(x, y, x + 1, y);
    border(x, columns.get(x - 1), ys);
    if (!columns.has(x + 1)) border(x + 1, ys);
  }
}

const probe = new OffscreenCanvas(1, 1).getContext("2d");
const sizeOf = ({ box }) => (box[2] - box[0]) * (box[3] - box[1]);

/** Finds the smallest of the masks under the point. */
export function maskAt(masks, [x, y]) {
  const hits = masks.filter((mask) => mask.box && probe.isPointInPath(mask.area, x, y));
  return hits.sort((a, b) => sizeOf(a) - sizeOf(b))[0];
}
