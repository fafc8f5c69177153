// Zones, lines and the scale: adding them, and their list.

import { ask, field } from "./dialogs.js";
import { $, icon, make } from "./dom.js";
import { state, update, watch } from "./state.js";
import { change } from "./sync.js";

const NEAR = 8; // pixels of the screen

const rounded = (value) => Math.round(value * 10) / 10;

function save(changes, everywhere = false) {
  const arena = { ...state.overview.arena, ...changes };
  return change(() => ({ type: "zones", arena, everywhere }));
}

export const useEverywhere = () => save({}, true);

/** A click on the first corner or on the last one closes the zone. */
export function addCorner([x, y]) {
  const points = state.draft?.points ?? [];
  const isNear = (corner) => Math.hypot(corner[0] - x, corner[1] - y) * state.camera.scale < NEAR;
  if (points.length && [points[0], points.at(-1)].some(isNear)) return closeZone();
  update({ draft: { kind: "polygon", points: [...points, [x, y]] } });
}

export function closeZone() {
  if (state.draft.points.length >= 3) return addShape(state.draft);
}

export async function addShape(draft) {
  const points = draft.points.map((point) => point.map(rounded));
  update({ draft, pointer: null });
  const changes = await (draft.kind === "scale" ? askScale(points) : askName(draft, points));
  update({ draft: null });
  if (changes) await save(changes);
}

async function askScale(points) {
  const unit = state.overview.arena.scale?.unit ?? "cm";
  const given = await ask("How long is that in the world?", [
    field("Length", { name: "length", type: "number", min: 1e-9, step: "any" }),
    field("Unit", { name: "unit", value: unit }),
  ], { confirm: "Set the scale" });
  return given && { scale: { points, length: Number(given.length), unit: given.unit } };
}

async function askName({ kind, radius }, points) {
  const [word, key] = kind === "line" ? ["line", "lines"] : ["zone", "zones"];
  const earlier = state.overview.arena[key] ?? [];
  let number = earlier.length + 1;
  while (earlier.some(({ name }) => name === `${word} ${number}`)) number++;
  const name = field("Name", { name: "name", value: `${word} ${number}` });
  const given = await ask(`Name the ${word}`, [name], { confirm: "Add" });
  const shapes = {
    line: { points },
    polygon: { polygon: points },
    circle: { centre: points[0], radius: rounded(radius) },
  };
  return given && { [key]: [...earlier, { ...given, ...shapes[kind] }] };
}

function entry(symbol, text, without) {
  const onclick = () => save(without);
  const remove = make(
    "button",
    { className: "plain", title: `Remove ${text}`, onclick },
    icon("close"),
  );
  return make("li", {}, icon(symbol), make("span", { className: "gap" }, text), remove);
}

watch(["overview"], () => {
  const { arena } = state.overview;
  const entries = ["zones", "lines"].flatMap((key) =>
    (arena[key] ?? []).map((shape) => {
      const symbol = shape.points ? "line" : shape.centre ? "circle" : "polygon";
      return entry(symbol, shape.name, { [key]: arena[key].filter((x) => x !== shape) });
    })
  );
  const { scale } = arena;
  if (scale) entries.push(entry("scale", `Scale: ${scale.length} ${scale.unit}`, { scale: null }));
  $("#zones").replaceChildren(...entries);
  $("#everywhere").hidden = state.project.videos.length < 2 || !entries.length;
});
