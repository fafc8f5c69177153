// Turns the mouse on the stage into the use of a tool.

import { click, paint, pick } from "./actions.js";
import { pan, toFrame, zoom } from "./camera.js";
import { $, clamp } from "./dom.js";
import { maskAt } from "./masks.js";
import { addCorner, addShape } from "./zones.js";
import { state, update, watch } from "./state.js";

const canvas = $("#stage canvas");
const SLACK = 5; // pixels of the screen by which a click may move
const [MIDDLE, RIGHT] = [1, 2];
let press = null;

const inFrame = ([x, y]) => [clamp(x, 0, state.video.width), clamp(y, 0, state.video.height)];
const toolInUse = () => state.picking ? "select" : state.tool;

/** Gives what a drag draws, or null if it moves the picture. */
function draftFor(event, point) {
  const tool = toolInUse();
  if (event.button === MIDDLE) return null;
  if (tool === "brush" || tool === "eraser") {
    const erase = tool === "eraser" || event.button === RIGHT;
    return { kind: "stroke", points: [point], radius: state.brush / state.camera.scale, erase };
  }
  const isDrawn = ["box", "circle", "line", "scale"].includes(tool) && event.button !== RIGHT;
  return isDrawn ? { kind: tool, points: [inFrame(point)], radius: 0 } : null;
}

function extended(draft, point) {
  if (draft.kind === "stroke") return { ...draft, points: [...draft.points, point] };
  const [first] = draft.points;
  const radius = Math.hypot((point[0] - first[0]) * state.video.aspect, point[1] - first[1]);
  return { ...draft, points: [first, inFrame(point)], radius };
}

function tap(event, point) {
  const tool = toolInUse();
  const hit = maskAt(state.shown.masks, point)?.object ?? null;
  const on = event.button !== RIGHT && !event.shiftKey;
  if (tool === "polygon") return addCorner(inFrame(point));
  const selects = tool === "select" ||
    (state.selected === null && !state.sent.length && hit !== null);
  if (selects) return pick(hit);
  const isInside = String(inFrame(point)) === String(point);
  if (isInside && (tool === "click" || tool === "box")) {
    click({ kind: "click", points: [point], on });
  }
}

canvas.addEventListener("pointerdown", (event) => {
  if (!state.shown) return;
  canvas.setPointerCapture(event.pointerId);
  const draft = draftFor(event, toFrame(event));
  press = { start: event, last: event, draws: Boolean(draft), moved: false };
  update({ playing: false, following: false, ...(draft && { draft }) });
});

canvas.addEventListener("pointermove", (event) => {
  if (!state.shown) return;
  if (press) {
    const { start, last } = press;
    press.moved ||=
      Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) > SLACK;
    if (press.draws && state.draft) update({ draft: extended(state.draft, toFrame(event)) });
    if (!press.draws && press.moved) {
      pan(event.clientX - last.clientX, event.clientY - last.clientY);
      press.last = event;
    }
  }
  update({ pointer: toFrame(event) });
});

canvas.addEventListener("pointerup", () => {
  if (!press || !state.shown) return;
  const { start, draws, moved } = press;
  const draft = draws && state.draft;
  press = null;
  if (draws) update({ draft: null });
  if (draft?.kind === "stroke") paint(draft);
  else if (draft && moved) (draft.kind === "box" ? click : addShape)(draft);
  else if (!moved && start.button !== MIDDLE) tap(start, toFrame(start));
});

canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  if (state.shown) zoom(1.2 ** clamp(-event.deltaY / 50, -1, 1), toFrame(event));
}, { passive: false });

canvas.addEventListener("pointerleave", () => update({ pointer: null }));
canvas.addEventListener("contextmenu", (event) => event.preventDefault());

watch(["project", "tool", "picking", "sent"], () => {
  const usual = toolInUse() === "select" ? "default" : "crosshair";
  canvas.style.cursor = state.sent.length ? "progress" : usual;
});
