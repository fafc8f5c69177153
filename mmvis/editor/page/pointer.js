// Turns the mouse on the stage into the use of a tool.

import { click, paint, pick } from "./actions.js";
import { pan, toFrame, zoom } from "./camera.js";
import { $, clamp } from "./dom.js";
import { maskAt } from "./masks.js";
import { handleAt, isNear, radiusTo, rounded, shapeAt } from "./shapes.js";
import { addCorner, addShape, moveHandle, selectShape } from "./zones.js";
import { maskOf, state, update, watch } from "./state.js";

const canvas = $("#stage canvas");
const SLACK = 5; // pixels of the screen by which a click may move
const DOT = 5; // the radius of a click's dot on the screen
const [MIDDLE, RIGHT] = [1, 2];
const DRAGGED = ["box", "circle", "line", "scale", "wells", "cages"];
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
  if (event.button === RIGHT) return null;
  const handle = tool === "select" && state.tab === "zones" && handleAt(point);
  if (handle) return { kind: "handle", ...handle, fields: {} };
  return DRAGGED.includes(tool) ? { kind: tool, points: [inFrame(point)], radius: 0 } : null;
}

function extended(draft, point) {
  if (draft.kind === "stroke") return { ...draft, points: [...draft.points, point] };
  if (draft.kind === "handle") return { ...draft, fields: draft.moved(rounded(inFrame(point))) };
  const [first] = draft.points;
  return { ...draft, points: [first, inFrame(point)], radius: radiusTo(first, point) };
}

function tap({ start, shown }) {
  const [tool, point] = [toolInUse(), toFrame(start)];
  if (tool === "polygon") return addCorner(inFrame(point));
  if (state.tab === "zones") {
    return tool === "select" && selectShape(handleAt(point)?.shape ?? shapeAt(point));
  }
  const hit = maskAt(shown.masks, point)?.object ?? null;
  const isFree = state.selected === null && !state.isNew && !state.sent.length;
  if (tool === "select" || (isFree && hit !== null)) return pick(hit);
  const isInside = String(inFrame(point)) === String(point);
  if (!isInside || (tool !== "click" && tool !== "box")) return;
  // A right click on the dot of an earlier click takes that one back.
  const on = start.button !== RIGHT && !start.shiftKey;
  const dot = !on && maskOf(state.selected)?.clicks.on.findLast((x) => isNear(x, point, DOT));
  click({ kind: "click", frame: shown.frame, points: [dot || point], on });
}

canvas.addEventListener("pointerdown", (event) => {
  const { shown } = state;
  if (!shown) return;
  canvas.setPointerCapture(event.pointerId);
  const draft = draftFor(event, toFrame(event));
  press = { start: event, last: event, shown, draws: Boolean(draft), moved: false };
  update({ playing: false, following: false });
  if (draft) update({ draft: { ...draft, frame: shown.frame } });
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
  const [ended, { start, draws, moved }] = [press, press];
  const draft = draws && state.draft;
  press = null;
  if (draws && !draft) return; // It has been cancelled.
  if (draws) update({ draft: null });
  if (draft?.kind === "stroke") paint(draft);
  else if (draft && moved) ({ box: click, handle: moveHandle }[draft.kind] ?? addShape)(draft);
  else if (!moved && start.button !== MIDDLE) tap(ended);
});

canvas.addEventListener("pointercancel", () => {
  if (press?.draws) update({ draft: null });
  press = null;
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
