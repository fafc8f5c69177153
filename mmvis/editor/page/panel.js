// The panel at the side: the objects, the selected one, and propagation.

import { beginFrame, classify, pick, rename } from "./actions.js";
import { $, icon, make, swatch } from "./dom.js";
import {
  colourOf,
  flagsAt,
  isChecked,
  isPropagating,
  listed,
  maskOf,
  nameOf,
  numberOf,
  state,
  update,
  watch,
} from "./state.js";
import { counted, FLAGS, roughly } from "./words.js";

function standing(number, flags) {
  const [mask, flag] = [maskOf(number), flags.find(({ object }) => object === number)];
  if (flag) return make("small", { className: "flag" }, FLAGS[flag.kind][0]);
  const model = state.project.kind === "tracks" ? "" : "propagated";
  return make(
    "small",
    {},
    !mask ? "no mask here" : !mask.box ? "absent" : mask.hand ? "by hand" : model,
  );
}

function listObjects() {
  const { overview: { objects }, shown, selected, picking, candidate } = state;
  const flags = shown ? flagsAt(shown.frame) : [];
  const items = listed().map((number) =>
    make(
      "li",
      {
        ariaSelected: String(number === selected),
        className: picking && number === candidate ? "candidate" : "",
        onpointerdown: () => pick(number),
      },
      swatch(colourOf(number)),
      make("span", {}, nameOf(number)),
      make("span", { className: "category" }, objects.get(number).category),
      standing(number, flags),
    )
  );
  $("#objects").replaceChildren(...items);
  $("#none").hidden = objects.size > 0;
  const part = items.length < objects.size ? `${items.length} of ` : "";
  $("#count").textContent = objects.size ? part + counted(objects.size, "object") : "Objects";
}

let described = null; // the object in the fields, which a click may unselect before they change

function showSelected() {
  const { overview: { objects }, project, selected, typing, pending } = state;
  const one = objects.get(selected);
  $("#selected").hidden = !one;
  if (!one) return;
  for (const key of described === selected && (typing || pending) ? [] : ["name", "category"]) {
    if ($(`#${key}`).value !== one[key]) $(`#${key}`).value = one[key];
  }
  described = selected;
  $("#name").placeholder = selected;
  const classes = new Set([...project.classes, ...[...objects.values()].map((x) => x.category)]);
  $("#classes").replaceChildren(...[...classes].map((value) => make("option", { value })));
}

$("#selected").addEventListener("input", () => update({ typing: true }));
$("#selected").addEventListener("focusout", () => update({ typing: false }));
$("#selected").addEventListener("change", ({ target }) => {
  (target.id === "name" ? rename : classify)(described, target.value);
  target.blur();
});

function showPropagation() {
  const { propagation, model } = state.status;
  if (model.slow && $("#slow").hidden) $("#reach").value = "5";
  $("#slow").hidden = !model.slow;
  $("#propagate").hidden = isPropagating();
  $("#propagation").hidden = !isPropagating();
  if (!isPropagating()) return;
  const { done, total, left } = propagation;
  $("#progress").textContent = `Propagated ${done} of ${total}` +
    (done ? `, ${roughly(left)} left` : "");
  Object.assign($("#propagation progress"), { value: done, max: total });
}

function listSuggested() {
  $("#suggested").hidden = !state.suggested;
  const buttons = (state.suggested ?? []).map((frame) => {
    const ariaPressed = String(frame === state.frame);
    const properties = { ariaPressed, title: "Go to this frame", onclick: () => beginFrame(frame) };
    return make("button", properties, ...isChecked(frame) ? [icon("check")] : [], numberOf(frame));
  });
  $("#suggested").replaceChildren(...buttons);
}

watch(["overview", "shown", "selected", "picking", "candidate"], listObjects);
watch(["overview", "selected", "typing", "pending"], showSelected);
watch(["selected", "candidate"], () => {
  ($("#objects .candidate") ?? $("#objects [aria-selected=true]"))?.scrollIntoView({
    block: "nearest",
  });
});
watch(["status"], showPropagation);
watch(["suggested"], () => {
  requestAnimationFrame(() => $("#suggested").scrollIntoView({ block: "nearest" }));
});
watch(["suggested", "frame", "overview"], listSuggested);
watch(["tab"], () => {
  for (const tab of ["objects", "zones"]) $(`#${tab}-tab`).hidden = state.tab !== tab;
});
watch(["range"], () => {
  $("#reach [value=range]").disabled = !state.range;
  if (state.range) $("#reach").value = "range";
  else if ($("#reach").value === "range") $("#reach").value = state.status.model.slow ? "5" : "100";
});
watch(["project"], () => $("#propagated").value = state.project.kind === "tracks" ? "one" : "all");
