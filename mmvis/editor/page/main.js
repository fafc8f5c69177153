// Binds the buttons and the keys to their commands, and starts the page.

import "./advice.js";
import "./bars.js";
import "./panel.js";
import "./pointer.js";
import "./stage.js";
import { COMMANDS } from "./commands.js";
import { $, icon, toast } from "./dom.js";
import { showHelp } from "./help.js";
import { state, watch } from "./state.js";
import { start } from "./sync.js";

const commands = {
  ...COMMANDS,
  help: { about: "How it works, and all keys", key: "?", run: showHelp },
};
const KEY_NAMES = {
  " ": "Space",
  "ArrowLeft": "←",
  "ArrowRight": "→",
  "ArrowUp": "↑",
  "ArrowDown": "↓",
  "=": "+",
};

const isPossible = (command) =>
  command === commands.help || (state.shown && (!command.can || command.can()));

async function run(command) {
  try {
    if (isPossible(command)) await command.run();
  } catch (error) {
    toast(error.message, true);
  }
}

const buttons = [...document.querySelectorAll("[data-command]")];
for (const button of buttons) {
  const command = commands[button.dataset.command];
  if (!button.children.length && !button.textContent) button.ariaLabel = command.about;
  if (button.dataset.icon) button.prepend(icon(button.dataset.icon));
  button.title = command.about + (command.key ? ` (${command.key})` : "");
  button.addEventListener("click", () => run(command));
}

watch(
  [
    "project",
    "status",
    "shown",
    "overview",
    "selected",
    "picking",
    "tool",
    "tab",
    "masksOn",
    "draft",
    "pending",
    "rounds",
    "isStarting",
  ],
  () => {
    for (const button of buttons) {
      const command = commands[button.dataset.command];
      button.disabled = !isPossible(command);
      if (command.isOn) button.ariaPressed = String(command.isOn());
    }
  },
);

/** Names a key as the commands do. Shift is part of a sign such as +, and is not named for it. */
function keyOf(event) {
  const name = KEY_NAMES[event.key] ?? event.key.replace(/^[a-z]$/, (x) => x.toUpperCase());
  const shift = event.shiftKey && /^[A-Z←→]/.test(name);
  return (event.ctrlKey || event.metaKey ? "Ctrl+" : "") + (shift ? "Shift+" : "") + name;
}

// A frame shows before its video's objects and flags have come. Keys wait for those meanwhile.
const early = [];

addEventListener("keydown", (event) => {
  const key = keyOf(event);
  const presses = event.target.matches("button") && (key === "Enter" || key === "Space");
  if (presses || $("dialog[open]")) return;
  if (event.target.matches("input, select")) {
    const leaves = event.target.matches("input") && (key === "Enter" || key === "Escape");
    return leaves && event.target.blur();
  }
  const bound = Object.values(commands).filter((command) => command.key === key);
  if (!bound.length || (event.altKey && /^[A-Z←→]/.test(key))) return;
  event.preventDefault();
  const press = () => {
    const command = bound.find((x) => isPossible(x) && (!state.draft || x.whileDrawing?.()));
    if (command && (!event.repeat || command.repeats)) run(command);
  };
  if (early.length || (state.shown && state.isOpening)) early.push({ video: state.video, press });
  else press();
});

watch(["isOpening"], () => {
  document.body.ariaBusy = String(state.isOpening);
  for (const { video, press } of early.splice(0)) if (video === state.video) press();
});

// What was used with the mouse gives the keys back, before any dialog can remember it.
addEventListener(
  "click",
  ({ target, detail }) => detail && target.closest("button, [type=range]")?.blur(),
  { capture: true },
);
addEventListener("change", ({ target }) => target.matches("select") && target.blur());

start().catch((error) => toast(error.message, true));
