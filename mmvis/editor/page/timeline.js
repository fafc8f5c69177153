// Shows for each object where it is set by hand, propagated, absent or flagged. Dragging scrubs.

import { pick } from "./actions.js";
import { $, clamp, penOf, themed } from "./dom.js";
import { goTo } from "./frames.js";
import { colourOf, nameOf, numberOf, state, update, watch } from "./state.js";
import { FLAGS } from "./words.js";

const [scroller, canvas, spacer] = ["", " canvas", " div"].map((part) => $(`#timeline${part}`));
const [LEFT, RIGHT, RULER, LANE] = [92, 14, 20, 16]; // pixels
const HEAD = RULER + LANE;
const FEWEST_FRAMES = 20;

const frameWidth = () => (canvas.clientWidth - LEFT - RIGHT) / state.stretch.length;
const xOf = (frame) => LEFT + (frame - state.stretch.start) * frameWidth();

function frameAt(event) {
  const x = event.clientX - canvas.getBoundingClientRect().left;
  return clamp(
    Math.floor(state.stretch.start + (x - LEFT) / frameWidth()),
    0,
    state.video.length - 1,
  );
}

function show(start, length) {
  length = clamp(length, Math.min(FEWEST_FRAMES, state.video.length), state.video.length);
  update({ stretch: { start: clamp(start, 0, state.video.length - length), length } });
}

export function zoomTimeline(factor, frame = state.frame) {
  const { start, length } = state.stretch;
  const next = Math.max(length / factor, FEWEST_FRAMES);
  show(frame + 0.5 - (frame + 0.5 - start) * next / length, next);
}

function draw() {
  const { video, overview, range, frame } = state;
  const pen = penOf(canvas);
  if (!video) return;
  const lanes = [...overview.lanes];
  const first = Math.floor(scroller.scrollTop / LANE);
  spacer.style.height = `${Math.max(HEAD + lanes.length * LANE - canvas.clientHeight, 0)}px`;
  lanes.slice(first, first + canvas.clientHeight / LANE).forEach(([number, spans], index) => {
    drawLane(pen, HEAD + (first + index) * LANE - scroller.scrollTop, number, spans);
  });
  pen.fillStyle = themed("ground");
  pen.fillRect(0, 0, canvas.clientWidth, HEAD);
  pen.fillStyle = themed("quiet");
  pen.fillText("Checked", 12, RULER + LANE / 2);
  drawRuler(pen);
  drawBars(pen, [{ start: 0, stop: video.length }], RULER + 4, LANE - 8, themed("panel"));
  drawBars(pen, overview.checked, RULER + 4, LANE - 8, themed("good"));
  drawBars(pen, overview.flags, RULER - 2, 3, themed("flag"));
  if (range) {
    drawBars(pen, [{ start: range[0], stop: range[1] + 1 }], 0, canvas.clientHeight, "#2f6fed55");
  }
  const x = xOf(frame + 0.5);
  if (x < LEFT) return;
  pen.fillStyle = themed("link");
  pen.fillRect(Math.round(x), 0, 1, canvas.clientHeight);
  pen.fill(new Path2D(`M${x - 6} 0h12l-6 8z`));
}

function drawLane(pen, top, number, spans) {
  const of = (test) => spans.filter(({ kind }) => test(kind));
  pen.fillStyle = number === state.selected ? "#2f6fed44" : "transparent";
  pen.fillRect(0, top, canvas.clientWidth, LANE);
  pen.fillStyle = colourOf(number);
  pen.fillRect(12, top + 4, 8, 8);
  pen.fillStyle = themed("text");
  const name = nameOf(number);
  pen.fillText(name.length > 9 ? `${name.slice(0, 8)}…` : name, 26, top + LANE / 2, LEFT - 30);
  drawBars(pen, of((kind) => kind === "absent"), top + 7, 2, themed("quiet"));
  pen.globalAlpha = 0.5;
  drawBars(pen, of((kind) => kind === "model"), top + 5, 6, colourOf(number));
  pen.globalAlpha = 1;
  drawBars(pen, of((kind) => kind in FLAGS), top + 2, LANE - 4, themed("flag"));
  drawBars(pen, of((kind) => kind === "hand"), top + 2, LANE - 4, "#fff");
}

/** Draws spans as bars, however short they are. Those that would add no pixel are skipped. */
function drawBars(pen, spans, top, height, colour) {
  const [origin, width, end] = [xOf(0), frameWidth(), canvas.clientWidth - RIGHT];
  let reached = LEFT;
  pen.fillStyle = colour;
  for (const { start, stop } of spans) {
    const left = Math.round(origin + start * width);
    const right = Math.min(Math.max(Math.round(origin + stop * width), left + 3), end + 1);
    const from = Math.max(left, reached);
    if (right > from) pen.fillRect(from, top, right - from, height);
    reached = Math.max(reached, right);
  }
}

function drawRuler(pen) {
  const { start, length } = state.stretch;
  const least = Math.max(70 / frameWidth(), 1);
  const step = [1, 2, 5, 10].map((x) => x * 10 ** Math.floor(Math.log10(least))).find((x) =>
    x >= least
  );
  for (let frame = Math.ceil(start / step) * step; frame < start + length - 0.5; frame += step) {
    pen.fillRect(Math.round(xOf(frame + 0.5)), 5, 1, 11);
    const [text, x] = [numberOf(frame), xOf(frame + 0.5) + 7];
    if (x + pen.measureText(text).width < canvas.clientWidth) pen.fillText(text, x, 11);
  }
}

let drag = null;

function scrub(event) {
  const frame = frameAt(event);
  if (drag.marks) update({ range: [Math.min(drag.from, frame), Math.max(drag.from, frame)] });
  else goTo(frame);
}

canvas.addEventListener("pointerdown", (event) => {
  if (!state.video) return;
  const lane = Math.floor((event.offsetY + scroller.scrollTop - HEAD) / LANE);
  const number = event.offsetY > HEAD ? [...state.overview.lanes.keys()][lane] : undefined;
  if (event.offsetX < LEFT) return number !== undefined && pick(number);
  canvas.setPointerCapture(event.pointerId);
  drag = { from: frameAt(event), marks: event.shiftKey };
  update({ playing: false });
  scrub(event);
});
canvas.addEventListener("pointermove", (event) => drag && scrub(event));
canvas.addEventListener("lostpointercapture", () => drag = null);
canvas.addEventListener("wheel", (event) => {
  if (!state.video) return;
  const { start, length } = state.stretch;
  if (event.ctrlKey) zoomTimeline(1.3 ** clamp(-event.deltaY / 50, -1, 1), frameAt(event));
  else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
    show(start + event.deltaX / frameWidth(), length);
  } else return;
  event.preventDefault();
}, { passive: false });
scroller.addEventListener("scroll", draw);
new ResizeObserver(draw).observe(scroller);

watch(["video", "overview", "frame", "range", "selected", "stretch"], draw);
watch(["frame"], () => {
  const { frame, stretch: { start, length }, video } = state;
  if (video && !drag && (frame < start || frame >= start + length)) {
    show(frame - length / 2, length);
  }
});
watch(["selected"], () => {
  const top = [...state.overview.lanes.keys()].indexOf(state.selected) * LANE;
  if (top >= 0) {
    scroller.scrollTop = clamp(scroller.scrollTop, top + HEAD + LANE - canvas.clientHeight, top);
  }
});
