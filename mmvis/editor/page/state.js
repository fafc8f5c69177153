// All that the page shows. Frames count from 0 here, and `numberOf` gives the footage's number.

import { FLAGS } from "./words.js";

const MOST_LISTED = 100; // Of more objects, only those of the frame are listed.

export const state = {
  link: "up", // to the server; or "gone", or "denied"
  project: null, // what was opened
  status: null, // the server's: history, model and propagation
  rounds: null, // of training: which are finished, and how the last one stands
  isStarting: false, // whether this page has asked for a round, and waits for the answer
  isOpening: true, // whether the video's objects and timeline are yet to come
  pending: 0, // changes that are not saved yet
  refused: false, // whether any of the last changes was
  typing: false, // whether a field holds text that has not been sent
  video: null,
  overview: { objects: new Map(), lanes: new Map(), flags: [], stops: [], checked: [], arena: {} },
  frame: 0, // that is wanted
  shown: null, // the frame on the stage, with its picture and masks
  fault: null, // why the video cannot be opened
  playing: false,
  following: false, // whether the page goes along with a propagation
  range: null, // [first, last]
  suggested: null, // frames that are worth labelling
  selected: null, // an object's number
  isNew: false, // whether the next click is to make an object, even on another's mask
  category: "object", // of the next new one
  picking: null, // "swap" or "join", while the other object is being chosen
  candidate: null, // for that other object, which the arrow keys choose
  shape: null, // the group and name of the selected zone, line, arena or scale
  tab: "objects",
  tool: "click",
  brush: 12, // its radius on the screen
  masksOn: true,
  camera: { x: 0, y: 0, scale: 1 },
  pointer: null, // in the frame's pixels
  draft: null, // what is being drawn
  sent: [], // drafts that wait for their answers
  stretch: { start: 0, length: 1 }, // of the timeline
};

const watchers = [];
const due = new Set();

/** Runs `render` before the next paint, whenever any of these has changed. */
export function watch(keys, render) {
  watchers.push({ keys, render });
}

export function update(changes) {
  const changed = Object.keys(changes).filter((key) => state[key] !== changes[key]);
  Object.assign(state, changes);
  const wasIdle = !due.size;
  for (const { keys, render } of watchers) {
    if (keys.some((key) => changed.includes(key))) due.add(render);
  }
  if (wasIdle && due.size) requestAnimationFrame(renderAll);
}

function renderAll() {
  const renders = [...due];
  due.clear();
  for (const render of renders) render();
}

export const covers = (span, frame) => span.start <= frame && frame < span.stop;
export const numberOf = (frame) => state.video.numbers[frame];
export const isChecked = (frame) => state.overview.checked.some((span) => covers(span, frame));
export const maskOf = (number) => state.shown?.masks.find((mask) => mask.object === number);
export const nameOf = (number) => state.overview.objects.get(number)?.name || String(number);
export const checkedCount = () => state.overview.checked.reduce((n, x) => n + x.stop - x.start, 0);
export const isPropagating = () => Boolean(state.status?.propagation?.running);

/** Names an object for a sentence, after the word "object". */
export const called = (number) =>
  state.overview.objects.get(number)?.name ? `“${nameOf(number)}”` : String(number);

export const isSeen = ({ kind }) => kind === "hand" || kind === "model";

/** Lists the objects of which this frame says nothing, not even that they are absent. */
export const unmarked = () => [...state.overview.objects.keys()].filter((x) => !maskOf(x));

export function listed() {
  const { overview: { objects }, selected } = state;
  return [...objects.keys()].filter((x) =>
    objects.size <= MOST_LISTED || x === selected || maskOf(x)
  );
}

/** Lists a frame's flags: the latest to start first, and then in the order of FLAGS. */
export function flagsAt(frame) {
  const rank = ({ kind }) => Object.keys(FLAGS).indexOf(kind);
  const flags = state.overview.flags.filter((span) => covers(span, frame));
  return flags.sort((a, b) => b.start - a.start || rank(a) - rank(b));
}

/** Gives an object's colour, with the hue that it has in the overlays of `mmvis track`. */
export const colourOf = (number) => `hsl(${(number * 0.618034 % 1) * 360} 95% 67%)`;
