// The line above the frame, which says what to do next and what the model is doing.

import { $ } from "./dom.js";
import { isSame, shapes } from "./shapes.js";
import {
  called,
  covers,
  flagsAt,
  isChecked,
  isPropagating,
  isSeen,
  maskOf,
  numberOf,
  state,
  unmarked,
  update,
  watch,
} from "./state.js";
import { FLAGS } from "./words.js";

const DRAWING = {
  polygon:
    "Click on each corner of the zone in turn, and on the first again to close it. Backspace takes one back.",
  circle: "Drag from the middle of the zone to its edge.",
  line: "Drag along the line whose crossings you want counted.",
  scale: "Drag along something whose length you know, such as a ruler or the side of the tank.",
  wells: "Drag from the middle of the first arena, at the top left, to its edge.",
  cages: "Drag a box round the first arena, at the top left.",
};

const isModelWanted = () => state.tool === "click" || state.tool === "box";

const framesOf = (first, last) =>
  first === last ? `frame ${numberOf(first)}` : `frames ${numberOf(first)} to ${numberOf(last)}`;

function ofShapes() {
  if (shapes().find((shape) => isSame(shape, state.shape))?.grid) {
    return "Drag the dots to the middles of the last arenas in the first row and column.";
  }
  const adjusting = shapes().length ? " Drag a dot to adjust what is drawn." : "";
  return `Choose a zone, a line, the scale or arenas, and draw it.${adjusting}`;
}

const ofRange = () => `Enter checks all of ${framesOf(...state.range)}.`;

/** Says what comes next, for a user who has just outlined an object. */
function nextStep() {
  if (state.project.kind === "tracks") return "To redo the frames after this one, propagate it.";
  if (state.range) return ofRange();
  if (unmarked().length && !isChecked(state.shown.frame)) {
    return "Press ↓ for the next object in the list, N for a new one, or Enter when all are right.";
  }
  return isChecked(state.shown.frame)
    ? "This frame is checked: propagate its masks, go to another frame, or train."
    : "Press N for a new object, or Enter when all are right, to make this frame a label.";
}

function ofTool() {
  const { tool, selected, overview, shown } = state;
  const name = `object ${called(selected)}`;
  if (state.tab === "zones") return DRAWING[tool] ?? ofShapes();
  if (state.status.model.error && isModelWanted()) {
    return "Clicks and boxes need the model. Without it, press B and paint with the brush.";
  }
  if (selected === null) {
    const next = overview.objects.size ? "another" : "an";
    const isUnseen = overview.objects.size && !shown.masks.length;
    if (!overview.objects.size && !state.rounds.last && ["select", "click"].includes(tool)) {
      return "If the camera is fixed, press Train and track. Or else outline each animal " +
        (tool === "click" ? "by a click." : "with the tool Click.");
    }
    const again = isUnseen
      ? " To mark one that you have already, select it in the list first."
      : "";
    return {
      select: overview.flags.length
        ? "Press D to go to the next flagged frame, or click on an object to select it."
        : "Click on an object to select it. Drag to move the picture, and scroll to zoom.",
      click: `Click on ${next} animal or thing to outline it.${again || " Scroll to zoom."}`,
      box: `Drag a box around ${next} animal or thing to outline it.${again}`,
      brush: `Paint over ${next} animal or thing to add it.${again}`,
      eraser: "Select an object in the list, and rub out what is no part of it.",
    }[tool];
  }
  const ways = state.range
    ? "and right-click to take away"
    : "right-click to take away, or Backspace to start over";
  return {
    select: maskOf(selected)
      ? `Swap, join or split ${name} at the right, or redraw it with a tool at the left.`
      : `There is no mask here for ${name}. Press C and click on it, or mark it Not here.`,
    click: maskOf(selected)?.box
      ? `Click to add to ${name}, ${ways}. ${nextStep()}`
      : `Click on ${name} in this frame. For a new object, press N.`,
    box: `Drag a box to outline ${name} anew. ${nextStep()}`,
    brush: `Paint to add to ${name}. The right button erases.`,
    eraser: `Rub out what is no part of ${name}.`,
  }[tool];
}

/** Says where the object is missing, in this frame or beside it. */
function absence(object, frame) {
  const seen = state.overview.lanes.get(object).filter(isSeen);
  const isMissing = (x) => x >= 0 && x < state.video.length && !seen.some((y) => covers(y, x));
  const missing = [frame, frame + 1, frame - 1].find(isMissing);
  const before = seen.findLast(({ stop }) => stop <= missing);
  const after = seen.find(({ start }) => start > missing);
  if (!after) return before && `is last seen in frame ${numberOf(before.stop - 1)}`;
  if (!before) return `is first seen in frame ${numberOf(after.start)}`;
  return `is missing in ${framesOf(before.stop, after.start - 1)}`;
}

function advice(flag) {
  const { shown, picking, selected, fault } = state;
  const name = called(selected);
  if (fault) return state.project.videos.length > 1 ? "Choose another video, at the top." : "";
  if (!shown) return "Opening the video…";
  if (picking) {
    const other = picking === "swap"
      ? `that object ${name} swaps with from this frame on`
      : `that is the same as object ${name}`;
    return `Click on the object ${other}, or choose it with ↓ and press Enter. Esc cancels.`;
  }
  if (isPropagating() && state.following) {
    return "The model is following the objects. You can go on working, or press Q to stop it.";
  }
  if (!flag) return ofTool();
  const [, usual, remedy] = FLAGS[flag.kind];
  const event = (flag.kind === "vanish" && absence(selected, shown.frame)) || usual;
  const isRedrawing = state.project.kind === "tracks" && state.tool !== "select";
  if (isRedrawing) return `Object ${name} ${event}. ${ofTool()}`;
  if (state.range) return `Object ${name} ${event}. ${remedy} ${ofRange()}`;
  const isLong = flag.stop - flag.start > 1;
  const where = isLong ? ` in ${framesOf(flag.start, flag.stop - 1)}` : "";
  return `Object ${name} ${event}. ${remedy} If all is right${where}, check this frame.`;
}

function advise() {
  const { shown, picking, selected, fault, tab } = state;
  const isFree = shown && tab === "objects" && !picking && !isPropagating();
  const flag = isFree && flagsAt(shown.frame).find(({ object }) => object === selected);
  $("#hint").className = flag ? "flag" : shown || fault ? "" : "busy";
  $("#hint").textContent = advice(flag);
}

function showModel() {
  const { status: { model }, shown, video, fault } = state;
  const isWanted = isModelWanted();
  const isPrepared = model.prepared?.some(([id, frame]) =>
    id === video?.id && frame === shown?.frame
  );
  const preparing = isWanted && model.slow && shown?.picture && !isPrepared;
  const busy = model.state === "loading"
    ? "Loading the model"
    : isPropagating()
    ? "Propagating"
    : preparing
    ? "Preparing this frame"
    : "";
  const idle = model.state === "failed" ? "No model" : isWanted ? "Ready" : "";
  Object.assign($("#model"), { textContent: busy || idle, className: busy && "busy" });
  $("#model").hidden = !shown; // It is not loaded until a video is open.
  const lack = isWanted && model.error &&
    `The model could not be loaded. ${model.error} Then start mmvis label again.`;
  const text = fault ?? shown?.error?.message ?? lack;
  Object.assign($("#fault"), { textContent: text || "", hidden: !text });
}

watch(
  [
    "project",
    "shown",
    "overview",
    "selected",
    "picking",
    "tool",
    "tab",
    "fault",
    "status",
    "rounds",
    "following",
    "range",
    "shape",
  ],
  advise,
);
watch(["status", "shown", "tool", "fault"], showModel);
watch(["tool", "brush"], () => {
  $("#brush").hidden = !["brush", "eraser"].includes(state.tool);
  $("#brush input").value = state.brush;
});
$("#brush input").addEventListener(
  "input",
  (event) => update({ brush: Number(event.target.value) }),
);
