// What the user does to objects and frames.

import { get, post } from "./api.js";
import { fit, reveal } from "./camera.js";
import { $, clamp, toast } from "./dom.js";
import { goTo } from "./frames.js";
import {
  called,
  isChecked,
  isSeen,
  listed,
  maskOf,
  nameOf,
  numberOf,
  state,
  unmarked,
  update,
} from "./state.js";
import { change, open } from "./sync.js";
import { counted } from "./words.js";

// The object that clicks and strokes go to. Those that were made before a new object's first mask
// has come back share one, and so learn its number.
let target = { number: null };

function currentTarget() {
  const { selected, video } = state;
  const isAwaited = target.waiting && target.from === selected && target.video === video;
  if (!isAwaited) target = { number: selected, from: selected, video, waiting: 0 };
  return target;
}

async function draw(draft, request) {
  const [drawn, { category }] = [currentTarget(), state];
  drawn.waiting++;
  await change(() => ({ ...request, object: drawn.number, category }), {
    draft,
    onSaved: ({ select, parted }, isOpen) => {
      if (isOpen && drawn === target && drawn.from === state.selected) {
        update({ selected: drawn.from = select, isNew: false });
      }
      drawn.number = select;
      if (isOpen && parted?.length) {
        toast(`The mask of object ${called(parted[0])} covered this animal too, and now does not.`);
      }
    },
  });
  drawn.waiting--;
}

export function click(draft) {
  if (state.status.model.error) return toast("That needs the model. Press B for the brush.", true);
  const [point, corner] = draft.points;
  return draw(draft, { type: "click", point, corner, on: draft.on });
}

export function paint(draft) {
  const { points, radius, erase } = draft;
  if (erase && state.selected === null) return toast("Select the object to erase from first.");
  return draw(draft, { type: "stroke", points, radius, erase });
}

export function select(number) {
  target = { number };
  const category = state.overview.objects.get(number)?.category ?? state.category;
  update({ selected: number, picking: null, isNew: false, category });
}

/** Steps through the list: for the selection or, in a swap or a join, for the other object. */
export function selectNext(direction) {
  const { picking, selected, candidate } = state;
  const all = direction > 0 ? listed() : listed().reverse();
  const numbers = picking ? all.filter((number) => number !== selected) : all;
  const next = numbers[numbers.indexOf(picking ? candidate : selected) + 1] ?? numbers[0] ?? null;
  picking ? update({ candidate: next }) : select(next);
  revealObject(next);
}

function revealObject(number) {
  const box = maskOf(number)?.box;
  if (box) reveal(box);
}

export function startNew() {
  select(null);
  update({ isNew: true });
  if (!["box", "brush"].includes(state.tool)) {
    update({ tool: "click", tab: "objects", draft: null });
  }
}

/** Selects the object, or takes it as the other one of a swap or a join. */
export async function pick(other) {
  const { picking: type, selected: object } = state;
  if (!type) return select(other);
  if (other === null || other === object) return;
  const names = `${nameOf(object)} and ${nameOf(other)}`;
  const start = numberOf(state.shown.frame);
  const [first, second] = [object, other].map((x) => framesWith(state.overview.lanes.get(x)));
  const both = first.filter((isIn, frame) => isIn && second[frame]).length;
  const kept = both
    ? ` Both were in ${counted(both, "frame")}, where ${nameOf(object)} was kept.`
    : "";
  update({ picking: null });
  if (await edit({ type, object, other })) {
    toast(type === "swap" ? `Swapped ${names} from frame ${start} on.` : `Joined ${names}.${kept}`);
  }
}

/** Gives for each frame a 1 if any of these spans shows an object in it, or else `counts`. */
function framesWith(spans, counts = isSeen) {
  const marks = new Uint8Array(state.video.length);
  for (const { start, stop } of spans.filter(counts)) marks.fill(1, start, stop);
  return marks;
}

function edit(request) {
  const onSaved = (answer, isOpen) => isOpen && answer.select && select(answer.select);
  return change(() => request, { onSaved });
}

export async function split() {
  const [name, start] = [called(state.selected), numberOf(state.shown.frame)];
  const answer = await edit({ type: "split", object: state.selected });
  if (answer) toast(`From frame ${start} on, object ${name} is now object ${answer.select}.`);
}

export async function remove() {
  const name = called(state.selected);
  if (await edit({ type: "delete", object: state.selected })) {
    toast(`Deleted object ${name} from all frames. Ctrl+Z undoes that.`);
  }
}

/** Clears the selected object or marks it as absent, in the marked range or else in this frame. */
export async function editMarked(type) {
  const { selected: object, range } = state;
  if (!range) return edit({ type, object });
  const done = type === "clear" ? "cleared" : "marked as absent";
  const text = `Object ${called(object)} is ${done} in frames ${range.map(numberOf).join(" to ")}.`;
  const [frame, last] = range;
  if (await edit({ type, object, frame, last })) toast(`${text} Ctrl+Z undoes that.`);
}

export const rename = (object, name) => edit({ type: "rename", object, name });

/** Gives a class to an object, or to all of the video if that is null, and to those to come. */
export function classify(object, category) {
  update({ category: category.trim() || state.category });
  return edit({ type: "classify", object, category });
}

export function isAllChecked() {
  if (!state.range) return isChecked(state.shown?.frame);
  const [first, last] = state.range;
  return state.overview.checked.some(({ start, stop }) => start <= first && last < stop);
}

const allSpans = () => [...state.overview.lanes.values()].flat();

export async function toggleChecked() {
  const { range, shown, video } = state;
  const [checked, [first, last]] = [!isAllChecked(), range ?? [shown.frame, shown.frame]];
  update({ range: null });
  const answer = await edit({ type: "check", checked, frame: first, last });
  if (!answer || !checked || video !== state.video) return;
  const isPartly = ([, spans]) => framesWith(spans, () => true).slice(first, last + 1).includes(0);
  const [lacking] = state.project.kind === "footage"
    ? [...state.overview.lanes].filter(isPartly)
    : [];
  const count = framesWith(allSpans()).slice(first, last + 1).filter((isIn) => !isIn).length;
  if (lacking) {
    toast(
      `There is no mask ${first < last ? "in some of these frames" : "here"} for object ` +
        `${called(lacking[0])}. Outline it, or mark it Not here, or such frames are not exported.`,
    );
  } else if (count) {
    const frames = counted(count, "frame");
    toast(`You have checked ${frames} without any object: all background. Ctrl+Z undoes that.`);
  } else if (first < last) {
    toast(`Checked frames ${numberOf(first)} to ${numberOf(last)}. Ctrl+Z undoes that.`);
  }
}

/** Finds the nearest frame in that direction with a mask set by hand, or else the present one. */
export function frameSetByHand(direction) {
  const distances = allSpans().filter(({ kind }) => kind === "hand").map(({ start, stop }) =>
    (clamp(state.frame + direction, start, stop - 1) - state.frame) * direction
  );
  return state.frame + direction * (distances.filter((x) => x > 0).sort((a, b) => a - b)[0] ?? 0);
}

export function mark(end) {
  const { frame, range, video } = state;
  const [first, last] = range ?? [end ? 0 : frame, end ? frame : video.length - 1];
  update({ range: end ? [Math.min(first, frame), frame] : [frame, Math.max(last, frame)] });
}

export async function undo(redo) {
  const { went } = await change(() => ({ type: "undo", redo })) ?? {};
  if (!went) return;
  toast(`${redo ? "Redid" : "Undid"} the ${went.title}.`);
  await (went.video === state.video?.id ? goTo(went.frame) : open(went.video, went.frame));
}

export async function propagate(direction) {
  const { shown: { frame }, range, video, selected, overview } = state;
  const reach = $("#reach").value;
  const [first, end] = reach === "range" ? range : [frame - reach, frame + Number(reach)];
  const last = direction > 0 ? Math.min(end, video.length - 1) : Math.max(first, 0);
  if ((last - frame) * direction <= 0) return toast("There are no more frames in that direction.");
  const isOne = $("#propagated").value === "one";
  if (isOne && selected === null) return toast("Select the object to propagate first.");
  const objects = isOne ? [selected] : [...overview.objects.keys()];
  const passed = Math.max((direction > 0 ? first - frame : frame - end) - 1, 0); // before a range
  await change(() => ({ type: "propagate", objects, last, passed }), {
    onSaved: (_, isOpen) => update({ following: isOpen && state.frame === frame }),
  });
}

export const stopPropagation = () => post("stop");

/** Goes to the next flag, which may be that of another object in this frame. */
export function goToFlag(direction) {
  const { overview, video, frame, selected } = state;
  const stops = direction > 0 ? overview.stops : overview.stops.toReversed();
  const at = stops.findIndex(({ start, object }) => start === frame && object === selected);
  const isAhead = ({ start }) => direction > 0 ? start >= frame : start < frame;
  const next = at < 0 ? stops.find(isAhead) : stops[at + 1];
  if (!next) {
    toast(`No more flags that way, so this is the ${direction > 0 ? "first" : "last"} one.`);
  }
  const { start, object } = next ?? stops[0];
  return goToObject(video.id, start, object);
}

export async function goToObject(video, frame, object) {
  if (video !== state.video?.id) await open(video, frame);
  if (state.tab !== "objects") update({ tab: "objects", tool: "select", draft: null });
  select(object);
  update({ playing: false });
  await goTo(frame);
  revealObject(object);
}

/** Shows all of a frame, since an object that is overlooked would be learnt as background. */
export async function beginFrame(frame) {
  fit();
  await goTo(frame);
  if (unmarked().length) select(unmarked()[0]);
}

export async function suggestFrames() {
  const { video } = state;
  toast("Looking for the frames that would teach most…");
  const suggested = await get(`videos/${video.id}/suggested`);
  if (video !== state.video) return;
  update({ suggested });
  const task = state.project.kind === "tracks"
    ? "The model was least sure of these frames. In each, correct every mask"
    : "These frames differ most. In each, click on every object";
  toast(`${task}, and mark the frame as checked.`);
}
