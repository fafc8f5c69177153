// What the user does to objects and frames.

import { get, post } from "./api.js";
import { fit, reveal } from "./camera.js";
import { $, clamp, toast } from "./dom.js";
import { goTo } from "./frames.js";
import {
  called,
  flagsAt,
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
  const isAwaited = target.waiting && target.from === state.selected;
  if (!isAwaited) target = { number: state.selected, from: state.selected, waiting: 0 };
  return target;
}

async function draw(draft, request) {
  const [drawn, { category }] = [currentTarget(), state];
  drawn.waiting++;
  await change(() => ({ ...request, object: drawn.number, category }), {
    draft,
    onSaved: (answer) => {
      if (drawn === target && drawn.from === state.selected) {
        update({ selected: drawn.from = answer.select });
      }
      drawn.number = answer.select;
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
  update({ selected: number, picking: null, category });
}

export function selectNext(direction) {
  const numbers = direction > 0 ? listed() : listed().reverse();
  select(numbers[numbers.indexOf(state.selected) + 1] ?? numbers[0] ?? null);
  revealSelected();
}

function revealSelected() {
  const box = maskOf(state.selected)?.box;
  if (box) reveal(box);
}

export function startNew() {
  select(null);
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

/** Gives for each frame a 1 if any of these spans shows an object in it. */
function framesWith(spans) {
  const marks = new Uint8Array(state.video.length);
  for (const { start, stop } of spans.filter(isSeen)) marks.fill(1, start, stop);
  return marks;
}

function edit(request) {
  return change(() => request, { onSaved: (answer) => answer.select && select(answer.select) });
}

const marked = () => state.range ? { frame: state.range[0], last: state.range[1] } : {};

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

export const editMarked = (type) => edit({ type, object: state.selected, ...marked() });

export function describe(object, name, category) {
  update({ category });
  return edit({ type: "describe", object, name, category });
}

export const classifyAll = () => edit({ type: "classify", category: $("#category").value });

export function isAllChecked() {
  if (!state.range) return isChecked(state.shown?.frame);
  const [first, last] = state.range;
  return state.overview.checked.some(({ start, stop }) => start <= first && last < stop);
}

const allSpans = () => [...state.overview.lanes.values()].flat();

export async function toggleChecked() {
  const [checked, [first, last]] = [
    !isAllChecked(),
    state.range ?? [state.shown.frame, state.shown.frame],
  ];
  if (!await edit({ type: "check", checked, ...marked() })) return;
  const lacking = first === last && first === state.shown?.frame ? unmarked() : [];
  update({ range: null });
  const count = framesWith(allSpans()).slice(first, last + 1).filter((isIn) => !isIn).length;
  if (checked && count) {
    toast(
      `You have checked ${
        counted(count, "frame")
      } without any object: all background. Ctrl+Z undoes that.`,
    );
  } else if (checked && state.project.kind !== "tracks" && lacking.length) {
    const others = lacking.length > 1 ? `, nor for ${counted(lacking.length - 1, "other")}` : "";
    toast(
      `There is no mask here for object ${called(lacking[0])}${others}. ` +
        "What is in sight without one is learnt as background.",
    );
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
  await (went.video === state.video.id ? goTo(went.frame) : open(went.video, went.frame));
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
  await change(() => ({ type: "propagate", objects, last }), {
    onSaved: () => update({ following: state.frame === frame }),
  });
}

export const stopPropagation = () => post("stop");

/** Goes to the next flag. While nothing is selected, that may start in the present frame. */
export async function goToFlag(direction) {
  const { overview: { flags }, frame, selected } = state;
  const flag = direction > 0
    ? flags.find(({ start }) => start > frame - (selected === null))
    : flags.findLast(({ start }) => start < frame);
  if (!flag) {
    toast(`No more flags that way, so this is the ${direction > 0 ? "first" : "last"} one.`);
  }
  const { start } = flag ?? flags.at(direction > 0 ? 0 : -1);
  const [first, ...rest] = flagsAt(start);
  const isAlike = (x) => x.object === selected && x.start === start && x.kind === first.kind;
  select((rest.find(isAlike) ?? first).object);
  update({ playing: false });
  await goTo(start);
  revealSelected();
}

/** Shows all of a frame, since an object that is overlooked would be learnt as background. */
export async function beginFrame(frame) {
  fit();
  await goTo(frame);
  if (unmarked().length) select(unmarked()[0]);
}

export async function suggestFrames() {
  const { video } = state;
  toast("Looking for frames that differ…");
  const varied = await get(`videos/${video.id}/varied`);
  if (video !== state.video) return;
  update({ varied });
  toast("In each of these frames, click on every object, and mark the frame as checked.");
}
