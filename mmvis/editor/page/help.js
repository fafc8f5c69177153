// The way of working, and the list of keys.

import { GROUPS } from "./commands.js";
import { tell } from "./dialogs.js";
import { make } from "./dom.js";
import { state } from "./state.js";

const LABELLING = {
  "Click": "Click on an animal to outline it, press N, and click on the next. Give each a class.",
  "Propagate":
    "The model follows them through the frames. Correct one anywhere, and propagate it on from there.",
  "Check": "Go through the flagged frames. Mark frames in which every object is right as checked.",
  "Train":
    "Train and track learns from the checked frames. With a fixed camera it needs none, only a count.",
};
const PROOFREADING = {
  "Review": "Go through the flagged frames, where a track ends, jumps or lies on another.",
  "Correct":
    "Select a track. Swap it with another, join two tracklets, split it, or redraw its mask.",
  "Draw": "Add zones, lines and a scale, if you want times, crossings and real distances.",
  "Save": "The corrected tracks and their measurements go to a new folder. The originals stay.",
};

export function showHelp() {
  const steps = Object.entries(state.project?.kind === "tracks" ? PROOFREADING : LABELLING).map(
    ([title, text], index) => make("li", {}, make("h2", {}, `${index + 1}. ${title}`), text),
  );
  const groups = Object.entries(GROUPS).map(([title, commands]) => {
    const rows = Object.values(commands).map(({ about, key }) =>
      make("div", { className: "row" }, about, make("kbd", {}, key))
    );
    return make("section", {}, make("h2", {}, title), ...rows);
  });
  tell(
    "How it works",
    make("ol", { className: "steps" }, ...steps),
    make("div", { className: "keys" }, ...groups),
  );
}
