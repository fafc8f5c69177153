// The one dialog, and forms in it.

import { $, make } from "./dom.js";

const dialog = $("#dialog");
let abandon = null; // ends the wait for the form that is shown

/**
 * Gives the form's fields by name, or null if it is dismissed, or another takes its place.
 * In one that comes `unasked`, Enter cancels, since it may have been meant for the page.
 */
export function ask(title, parts, { confirm, cancel = "Cancel", unasked = false }) {
  abandon?.(null);
  const buttons = make("div", { className: "buttons" });
  const form = make("form", {}, make("h1", {}, title), ...parts, buttons);
  if (confirm) buttons.append(make("button", { className: "primary" }, confirm));
  if (cancel) buttons.append(make("button", { type: "button", onclick: dismiss }, cancel));
  dialog.replaceChildren(form);
  if (!dialog.open) dialog.showModal();
  const button = unasked ? buttons.lastChild : buttons.firstChild;
  const first = form.querySelector("input:not([type=checkbox], [type=radio])");
  (first ?? button)?.focus();
  dialog.scrollTop = 0;
  first?.select();
  return new Promise((resolve) => {
    abandon = resolve;
    form.onsubmit = (event) => {
      event.preventDefault();
      dismiss();
      resolve(Object.fromEntries(new FormData(form)));
    };
    dialog.onclose = () => dialog.open || resolve(null);
  });
}

export const tell = (title, ...parts) => ask(title, parts, { confirm: "Close", cancel: null });
export const dismiss = () => dialog.close();
export const checkbox = (label, name = "", checked = false) =>
  make("label", {}, make("input", { type: "checkbox", name, checked }), label);
export const field = (label, properties) =>
  make("label", {}, label, make("input", { required: true, autocomplete: "off", ...properties }));
export const note = (text) => make("p", { className: "note" }, text);
export const quiet = (text) => make("p", { className: "quiet" }, text);

/** Covers the page with a notice that has no buttons, until another dialog takes its place. */
export const showBusy = (title, text) =>
  ask(title, [make("p", { className: "busy" }, text)], { cancel: null });

/** Makes the parts that show a command, with what it is for and a button that copies it. */
export function copyable([purpose, line]) {
  const button = make("button", { type: "button" }, "Copy");
  button.onclick = () =>
    navigator.clipboard.writeText(line).then(() => button.textContent = "Copied");
  const words = line.split(" ").flatMap((word) => [" ", make("span", {}, word)]).slice(1);
  return [
    quiet(purpose),
    make("div", { className: "command" }, make("code", {}, ...words), button),
  ];
}
