// Draws the frame, with its masks, its zones and whatever is being drawn on it.

import { toScreen } from "./camera.js";
import { $, clamp, penOf, themed } from "./dom.js";
import { handlesOf, isSame, outlineOf, shapes, titleOf } from "./shapes.js";
import { colourOf, flagsAt, maskOf, nameOf, state, watch } from "./state.js";

const canvas = $("#stage canvas");
const [ZONE_COLOUR, ARENA_COLOUR] = ["#7de3ff", "#d3b8ff"];

function draw() {
  const { video, shown, camera } = state;
  const pen = penOf(canvas);
  if (!shown) return;
  const masks = state.masksOn ? shown.masks.filter((mask) => mask.box) : [];
  pen.save();
  pen.translate(camera.x, camera.y);
  pen.scale(camera.scale, camera.scale);
  pen.imageSmoothingEnabled = camera.scale < 6;
  pen.fillStyle = themed("raised");
  if (shown.picture) pen.drawImage(shown.picture, 0, 0);
  else pen.fillRect(0, 0, video.width, video.height);
  Object.assign(pen, { strokeStyle: themed("edge"), lineWidth: 1 / camera.scale });
  pen.strokeRect(0, 0, video.width, video.height); // Dark footage would melt into the page.
  for (const mask of masks) drawMask(pen, mask);
  pen.restore();

  for (const shape of shapes()) drawShape(pen, shape);
  const flagged = new Set(flagsAt(shown.frame).map((flag) => flag.object));
  const layer = ({ object }) => 2 * (object === state.selected) + flagged.has(object);
  for (const { object, box } of masks.toSorted((a, b) => layer(a) - layer(b))) {
    const text = nameOf(object).slice(0, 24);
    const corner = toScreen(box);
    const width = drawTag(pen, text, corner, colourOf(object));
    if (flagged.has(object)) {
      drawTag(pen, "!", [corner[0] + width + 2, corner[1]], themed("flag"));
    }
  }
  const clicks = state.masksOn && maskOf(state.selected)?.clicks;
  for (const point of clicks?.on ?? []) drawDot(pen, point, themed("good"));
  for (const point of clicks?.off ?? []) drawDot(pen, point, themed("bad"));
  const drafts = [...state.sent.filter(({ frame }) => frame === shown.frame), state.draft];
  for (const draft of drafts) if (draft?.points) drawDraft(pen, draft);
  if (state.pointer && ["brush", "eraser"].includes(state.tool)) {
    pen.beginPath();
    pen.arc(...toScreen(state.pointer), state.brush, 0, 2 * Math.PI);
    strokeClearly(pen, "#fff", 1);
  }
}

function drawMask(pen, { object, boundaries, area, outline }) {
  const isSelected = object === state.selected || (state.picking && object === state.candidate);
  pen.fillStyle = pen.strokeStyle = colourOf(object);
  pen.globalAlpha = (boundaries ? 0.3 : 0.06) * (isSelected ? 1.5 : 1);
  pen.fill(area);
  Object.assign(pen, { globalAlpha: 1, lineCap: "square", lineWidth: 1.5 / state.camera.scale });
  if (!isSelected) return pen.stroke(outline);
  for (const [strokeStyle, width] of [["#000", 3.5], ["#fff", 1.5]]) {
    Object.assign(pen, { strokeStyle, lineWidth: width / state.camera.scale }).stroke(outline);
  }
}

/** Draws a tag above the corner, and returns its width. */
function drawTag(pen, text, [x, y], colour) {
  const width = pen.measureText(text).width + 8;
  const top = y < 0 ? y : clamp(y - 17, 0, Infinity);
  pen.fillStyle = colour;
  pen.beginPath();
  pen.roundRect(x, top, width, 15, 3);
  pen.fill();
  pen.fillStyle = "#000";
  pen.fillText(text, x + 4, top + 8);
  return width;
}

function drawDot(pen, point, colour) {
  pen.beginPath();
  pen.arc(...toScreen(point), 3.5, 0, 2 * Math.PI);
  strokeClearly(pen, "#fff", 2);
  pen.fillStyle = colour;
  pen.fill();
}

/** Strokes the path over a dark line, so that it shows on any footage. */
function strokeClearly(pen, colour, width = 1.5, ...path) {
  for (const [strokeStyle, lineWidth] of [["#0009", width + 2], [colour, width]]) {
    Object.assign(pen, { strokeStyle, lineWidth }).stroke(...path);
  }
}

function traceThrough(pen, points) {
  pen.beginPath();
  for (const point of points) pen.lineTo(...toScreen(point));
}

function traceCircle(pen, centre, radius) {
  const height = radius * state.camera.scale;
  pen.beginPath();
  pen.ellipse(...toScreen(centre), height / state.video.aspect, height, 0, 0, 2 * Math.PI);
}

function drawShape(pen, shape) {
  const { group, polygon, centre, radius, points } = shape;
  if (!(polygon ?? centre ?? points)) return; // It is the rest of other zones, or a bare scale.
  const [{ camera: { x, y, scale }, tab, tool }, outline] = [state, new Path2D()];
  const isSelected = tab === "zones" && isSame(shape, state.shape);
  const colour = isSelected ? "#fff" : group === "arenas" ? ARENA_COLOUR : ZONE_COLOUR;
  outline.addPath(outlineOf(shape), { a: scale, d: scale, e: x, f: y });
  strokeClearly(pen, colour, 1.5, outline);
  const corner = centre ? [centre[0], centre[1] - radius] : (points ?? polygon)[0];
  drawTag(pen, titleOf(shape).slice(0, 24), toScreen(corner), colour);
  if (tab !== "zones" || tool !== "select") return;
  for (const { point } of handlesOf(shape)) drawDot(pen, point, colour);
}

function drawDraft(pen, draft) {
  const { kind, points, radius } = draft;
  const [[x1, y1], [x2, y2]] = [points[0], points.at(-1)];
  if (kind === "click") return drawDot(pen, points[0], themed(draft.on ? "good" : "bad"));
  if (kind === "stroke") {
    traceThrough(pen, [[x1 + 0.01, y1], ...points]);
    const strokeStyle = draft.erase ? "#0009" : "#fff8";
    const lineWidth = 2 * radius * state.camera.scale;
    Object.assign(pen, { strokeStyle, lineWidth, lineCap: "round", lineJoin: "round" });
    return pen.stroke();
  }
  if (kind === "circle" || kind === "wells") traceCircle(pen, points[0], radius);
  else if (kind === "box" || kind === "cages") {
    traceThrough(pen, [[x1, y1], [x2, y1], [x2, y2], [x1, y2], [x1, y1]]);
  } else if (kind === "polygon") traceThrough(pen, [...points, state.pointer ?? points[0]]);
  else traceThrough(pen, [points[0], points.at(-1)]);
  strokeClearly(pen, "#fff");
  if (kind === "polygon") { for (const point of points) drawDot(pen, point, ZONE_COLOUR); }
}

watch(
  [
    "shown",
    "overview",
    "camera",
    "selected",
    "masksOn",
    "draft",
    "sent",
    "pointer",
    "tool",
    "brush",
    "tab",
    "shape",
    "picking",
    "candidate",
  ],
  draw,
);
