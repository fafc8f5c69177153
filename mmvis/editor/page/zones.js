// Zones, lines, arenas and the scale: adding, changing and removing each, and their list.

import { ask, checkbox, field } from "./dialogs.js";
import { $, icon, make, toast } from "./dom.js";
import { isNear, isSame, middleOf, rounded, shapes, titleOf } from "./shapes.js";
import { state, update, watch } from "./state.js";
import { change } from "./sync.js";

const GROUP_OF_TOOL = {
  polygon: "zones",
  circle: "zones",
  line: "lines",
  scale: "scale",
  wells: "arenas",
  cages: "arenas",
};
const WORDS = { zones: "zone", lines: "line", arenas: "arena" };
const TITLES = { scale: "How long is that in the world?", arenas: "One arena, or a grid of them?" };
let lastUnit = "cm";

const changing = ({ group, name }, fields) =>
  group === "scale" ? { type: "scale", fields } : { type: "change shape", group, name, fields };

export const moveHandle = (draft) => change(() => changing(draft.shape, draft.fields), { draft });

export function removeShape({ group, name }) {
  update({ shape: null });
  return change(() =>
    group === "scale" ? { type: "scale" } : { type: "remove shape", group, name }
  );
}

export async function useEverywhere() {
  if (await change(() => ({ type: "copy layout" }))) {
    toast("All videos of this size have them now.");
  }
}

/** A click on the first corner or on the last one closes the zone. */
export function addCorner(point) {
  const points = state.draft?.points ?? [];
  if (points.length && [points[0], points.at(-1)].some((x) => isNear(x, point))) return closeZone();
  update({ draft: { kind: "polygon", points: [...points, point] } });
}

export function takeBackCorner() {
  const points = state.draft.points.slice(0, -1);
  update({ draft: points.length ? { kind: "polygon", points } : null });
}

export function closeZone() {
  if (state.draft.points.length >= 3) return addShape(state.draft);
}

/** Asks for a drawing's name and saves it. A polygon that is not saved can be drawn on. */
export async function addShape(draft) {
  const [group, drawn] = [GROUP_OF_TOOL[draft.kind], geometryOf(draft)];
  const offered = group === "scale"
    ? { unit: state.overview.arena.scale?.unit ?? lastUnit }
    : { name: group === "arenas" ? "" : freeName(group) };
  const requestFor = (given) => {
    const fields = { ...drawn, ...given };
    return group === "scale" ? { type: "scale", fields } : { type: "add shape", group, fields };
  };
  const isSaved = await askAndSave({ group, ...drawn, ...offered }, requestFor, draft);
  if (!isSaved && draft.kind !== "polygon") update({ draft: null });
  if (isSaved && group === "arenas") selectShape(shapes().findLast((x) => x.group === group));
}

function geometryOf({ kind, points, radius }) {
  points = points.map(rounded);
  const [[x1, y1], [x2, y2]] = points;
  if (kind === "circle" || kind === "wells") {
    return { centre: points[0], radius: rounded([radius])[0] };
  }
  if (kind === "cages") return { polygon: [[x1, y1], [x2, y1], [x2, y2], [x1, y2]] };
  return kind === "polygon" ? { polygon: points } : { points };
}

function freeName(group) {
  const names = shapes().filter((shape) => shape.group === group).map(({ name }) => name);
  let number = names.length + 1;
  while (names.includes(`${WORDS[group]} ${number}`)) number++;
  return `${WORDS[group]} ${number}`;
}

/** Sends only the fields that the user has changed, so that another tab's changes stay. */
function editShape(shape) {
  const isChanged = ([key, value]) => JSON.stringify(value) !== JSON.stringify(shape[key]);
  const changes = (given) => Object.fromEntries(Object.entries(given).filter(isChanged));
  return askAndSave(shape, (given) => changing(shape, changes(given)));
}

/**
 * Shows a shape's form until the server takes it or the user gives up, and tells which it was.
 * A new shape has a `draft`, which shows meanwhile.
 */
async function askAndSave(shape, requestFor, draft) {
  const isScale = shape.group === "scale";
  const title = TITLES[shape.group] ?? `Name the ${WORDS[shape.group]}`;
  const confirm = !draft ? "Change" : isScale ? "Set the scale" : "Add";
  const [inputs, fault] = [inputsFor(shape), make("p", { className: "note", hidden: true })];
  const onRefused = (textContent) => Object.assign(fault, { textContent, hidden: false });
  while (true) {
    update({ draft, pointer: null });
    const given = await ask(title, [...inputs, fault], { confirm });
    if (!given) return false;
    update({ draft: null });
    const options = { draft: draft && { ...draft, frame: state.frame }, onRefused };
    if (await change(() => requestFor(fieldsFrom(given, shape)), options)) return true;
  }
}

function inputsFor({ group, name, length, unit, grid, in_each_arena, outside }) {
  if (group === "scale") {
    return [
      field("Length", { name: "length", value: length ?? "", type: "number", step: "any" }),
      field("Unit", { name: "unit", value: unit }),
    ];
  }
  if (group === "arenas") {
    const count = { type: "number", min: 1, max: 52 };
    return [
      field("Rows of such arenas", { name: "rows", value: grid?.rows ?? 1, ...count }),
      field("Columns", { name: "columns", value: grid?.columns ?? 1, ...count }),
      field("Name, which a grid can do without", { name: "name", value: name, required: false }),
    ];
  }
  const each = checkbox("It is drawn in the first arena: repeat it in each", "each", in_each_arena);
  const mayRepeat = (state.overview.arena.arenas?.length || in_each_arena) && !outside;
  return [field("Name", { name: "name", value: name }), ...mayRepeat ? [each] : []];
}

function fieldsFrom({ name, length, unit, rows, columns, each }, shape) {
  if (shape.group === "scale") return { length: Number(length), unit: lastUnit = unit.trim() };
  if (shape.group !== "arenas") return { name, in_each_arena: Boolean(each) };
  [rows, columns] = [rows, columns].map(Number);
  if (rows * columns === 1) return { name, grid: null };
  // The ends are first guessed to mirror the first arena, as they do on a plate that is centred.
  const [[x, y], { width, height }, old] = [middleOf(shape), state.video, shape.grid];
  const end_of_row = old?.columns > 1 ? old.end_of_row : rounded([width - x, y]);
  const end_of_column = old?.rows > 1 ? old.end_of_column : rounded([x, height - y]);
  return { name, grid: { rows, columns, end_of_row, end_of_column } };
}

export function selectShape(shape) {
  update({ shape: shape ? { group: shape.group, name: shape.name } : null });
  update({ tool: "select", draft: null });
}

function entry(shape) {
  const { group, grid, points, centre } = shape;
  const text = group === "scale" ? `Scale: ${titleOf(shape)}` : titleOf(shape);
  const symbol = group === "scale" ? group : grid ? "grid" : points ? "line" : centre && "circle";
  // The second of a double click would meet the next row's button.
  const button = (name, verb, act) => {
    const onclick = (event) => event.detail < 2 && act(shape);
    return make("button", { className: "plain", title: `${verb} ${text}`, onclick }, icon(name));
  };
  return make(
    "li",
    { ariaSelected: String(isSame(shape, state.shape)) },
    icon(symbol ?? "polygon"),
    make("span", { className: "gap", onclick: () => selectShape(shape) }, text),
    button("pencil", "Change", editShape),
    button("close", "Remove", removeShape),
  );
}

let listed; // A list that is built anew under the mouse would lose its click.

watch(["overview", "shape"], () => {
  const now = JSON.stringify([state.overview.arena, state.shape]);
  if (now === listed) return;
  listed = now;
  $("#zones").replaceChildren(...shapes().map(entry));
  $("#everywhere").hidden = state.project.videos.length < 2 || !shapes().length;
});
