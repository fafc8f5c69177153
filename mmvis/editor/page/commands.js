// Everything that a button or a key can do. The buttons, their tips and the help come from this.

import * as act from "./actions.js";
import { fit, zoom } from "./camera.js";
import { $, clamp } from "./dom.js";
import { exportLabels, saveTracks } from "./exports.js";
import { goTo, togglePlaying } from "./frames.js";
import { closeZone, removeShape, takeBackCorner, useEverywhere } from "./zones.js";
import { isPropagating, state, update } from "./state.js";
import { zoomTimeline } from "./timeline.js";
import {
  isTraining,
  resumeRound,
  showRound,
  stopRound,
  trainAgain,
  trainAndTrack,
  visitRound,
} from "./training.js";

const command = (about, key, run, more = {}) => ({ about, key, run, ...more });

// A command's `can` tells when it is possible. Of those with one key, the possible one runs.
// While something is drawn, only the keys of those that have `whileDrawing` work.

const isOnObjects = () => state.tab === "objects";
const isOnCorners = () => state.draft?.kind === "polygon";
const alsoOnCorners = { whileDrawing: isOnCorners };
const ofCorners = { can: isOnCorners, ...alsoOnCorners };
const viewing = { repeats: true, ...alsoOnCorners };

const tool = (name, about, key, tab = "objects") =>
  command(
    about,
    key,
    () => update({ tool: name, tab: tab ?? state.tab, draft: null, picking: null }),
    {
      isOn: () => state.tool === name,
    },
  );

const tab = (name, about) =>
  command(about, null, () => update({ tab: name, tool: "select", draft: null, picking: null }), {
    isOn: () => state.tab === name,
  });

const move = (about, key, frame) =>
  command(about, key, () => (update({ playing: false }), goTo(frame())), viewing);

const ofSelected = (about, key, run) =>
  command(about, key, run, { can: () => isOnObjects() && state.selected !== null });

function togglePicking(picking) {
  update({ picking: state.picking === picking ? null : picking, candidate: null });
}

const pairing = (picking, about, key) =>
  command(about, key, () => togglePicking(picking), {
    can: () => isOnObjects() && state.selected !== null && state.overview.objects.size > 1,
    isOn: () => state.picking === picking,
  });

const resize = (about, key, factor) =>
  command(about, key, () => update({ brush: clamp(state.brush * factor, 2, 80) }), {
    repeats: true,
  });

const canPropagate = {
  can: () =>
    isOnObjects() && !isPropagating() && !state.status.model.error &&
    state.shown.masks.some((x) => x.box),
};
const hasFlags = { can: () => state.overview.flags.length > 0 };
const canTrain = { can: () => !isTraining() && !state.isStarting };
const ofObjects = { can: isOnObjects };

function escape() {
  if (state.draft || state.picking) update({ draft: null, picking: null });
  else if (state.range) update({ range: null });
  else if (isOnObjects()) act.select(null);
  else update({ shape: null, tool: "select" });
}

export const GROUPS = {
  "Outlining": {
    select: tool("select", "Select an object or a zone", "V", null),
    click: tool("click", "Outline by clicking", "C"),
    box: tool("box", "Outline by a box", "X"),
    brush: tool("brush", "Brush", "B"),
    eraser: tool("eraser", "Eraser", "E"),
    smaller: resize("Smaller brush", "[", 0.8),
    larger: resize("Larger brush", "]", 1.25),
    new: command("Start a new object", "N", act.startNew),
    escape: command("Cancel, or unselect", "Escape", escape, { whileDrawing: () => true }),
    undo: command("Undo", "Ctrl+Z", () => isOnCorners() ? takeBackCorner() : act.undo(false), {
      can: () => isOnCorners() || state.pending || state.status.undo,
      ...alsoOnCorners,
    }),
    redo: command("Redo", "Ctrl+Shift+Z", () => act.undo(true), {
      can: () => !state.draft && (state.pending || state.status.redo),
    }),
  },
  "The selected object": {
    below: command("Select the next in the list", "↓", () => act.selectNext(1), ofObjects),
    above: command("Select the one before", "↑", () => act.selectNext(-1), ofObjects),
    swap: pairing("swap", "Swap with another, from here on", "S"),
    join: pairing("join", "Join with another into one", "J"),
    pick: command("Take the one chosen by ↑ and ↓", "Enter", () => act.pick(state.candidate), {
      can: () => state.picking,
    }),
    split: ofSelected("Split off a new one, from here on", "K", act.split),
    absent: ofSelected("It is not in this frame or range", "A", () => act.editMarked("absent")),
    clear: ofSelected(
      "Clear it in this frame or range",
      "Backspace",
      () => act.editMarked("clear"),
    ),
    delete: ofSelected("Delete it from all frames", "Delete", act.remove),
  },
  "Propagation and checking": {
    propagateOn: command("Propagate the masks forwards", "F", () => act.propagate(1), canPropagate),
    propagateBack: command(
      "Propagate the masks backwards",
      "Shift+F",
      () => act.propagate(-1),
      canPropagate,
    ),
    stop: command("Stop propagation", "Q", act.stopPropagation, { can: isPropagating }),
    nextFlag: command("Next flagged frame", "D", () => act.goToFlag(1), hasFlags),
    previousFlag: command("Previous flagged frame", "Shift+D", () => act.goToFlag(-1), hasFlags),
    markStart: command("Start a range here", "I", () => act.mark(false)),
    markEnd: command("End the range here", "O", () => act.mark(true)),
    check: command("Checked: every object is right", "Enter", act.toggleChecked, {
      can: () => isOnObjects() && !state.picking,
    }),
  },
  "Zones": {
    close: command("Close the zone", "Enter", closeZone, ofCorners),
    corner: command("Take back a corner", "Backspace", takeBackCorner, ofCorners),
    remove: command("Remove the selected zone", "Delete", () => removeShape(state.shape), {
      can: () => !isOnObjects() && state.shape,
    }),
  },
  "Moving": {
    play: command("Play or pause", "Space", togglePlaying),
    previous: move("Previous frame", "←", () => state.frame - 1),
    next: move("Next frame", "→", () => state.frame + 1),
    leapBack: move("Ten frames back", "Shift+←", () => state.frame - 10),
    leap: move("Ten frames on", "Shift+→", () => state.frame + 10),
    previousByHand: move("Previous frame set by hand", "PageUp", () => act.frameSetByHand(-1)),
    nextByHand: move("Next frame set by hand", "PageDown", () => act.frameSetByHand(1)),
    first: move("First frame", "Home", () => 0),
    last: move("Last frame", "End", () => Infinity),
  },
  "Viewing": {
    zoomIn: command("Zoom in (or scroll)", "+", () => zoom(1.4), viewing),
    zoomOut: command("Zoom out", "-", () => zoom(1 / 1.4), viewing),
    fit: command("Show the whole frame", "0", fit, viewing),
    masks: command("Hide or show the masks", "M", () => update({ masksOn: !state.masksOn }), {
      isOn: () => state.masksOn,
      ...alsoOnCorners,
    }),
    narrow: command("Zoom into the timeline", ".", () => zoomTimeline(2)),
    widen: command("Zoom out of the timeline", ",", () => zoomTimeline(0.5)),
  },
};

export const COMMANDS = Object.assign({
  objects: tab("objects", "Outline and correct the objects"),
  zones: tab("zones", "Draw what is to be measured"),
  polygon: tool("polygon", "Draw a zone by its corners", null, "zones"),
  circle: tool("circle", "Draw a round zone", null, "zones"),
  line: tool("line", "Draw a line", null, "zones"),
  scale: tool("scale", "Set the scale", null, "zones"),
  wells: tool("wells", "Draw a round arena, or a grid of them", null, "zones"),
  cages: tool("cages", "Draw a rectangular arena, or a grid of them", null, "zones"),
  everywhere: command("Give all of these to the other videos", null, useEverywhere),
  classifyAll: command(
    "Give this class to all objects of the video",
    null,
    () => act.classify(null, $("#category").value),
  ),
  unmark: command("Drop the range", null, () => update({ range: null })),
  suggest: command("Find the frames that would teach a model most", null, act.suggestFrames),
  train: command("Train a model, and track the videos with it", null, trainAndTrack, canTrain),
  trainAgain: command("Train on the checked frames, and track again", null, trainAgain, canTrain),
  stopRound: command("Save the round's work, and stop it", null, stopRound, {
    can: () => state.rounds.state === "running",
  }),
  resumeRound: command("Go on from where the round has ended", null, resumeRound, canTrain),
  lastRound: command("Open the new tracks", null, () => visitRound(state.rounds.last)),
  showRound: command("Show the round's commands and its log", null, showRound),
  export: command("Write the checked frames for mmvis finetune", null, exportLabels),
  save: command("Write the corrected tracks and their measurements", null, saveTracks),
}, ...Object.values(GROUPS));
