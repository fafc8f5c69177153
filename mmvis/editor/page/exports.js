// Asks for an export, once all edits are saved, and shows the commands that come next.

import { goToObject, stopPropagation } from "./actions.js";
import { get, post } from "./api.js";
import { ask, checkbox, copyable, dismiss, note, quiet, showBusy, tell } from "./dialogs.js";
import { $, make, pause } from "./dom.js";
import { isPropagating, state } from "./state.js";
import { inTurn } from "./sync.js";

const MOST_GAPS = 8; // that are listed

/** Waits for all edits and any propagation to end. It tells whether the user has waited too. */
export async function waitForEdits() {
  const isBusy = () => state.pending || isPropagating();
  if (!isBusy()) return true;
  const stop = make("button", { type: "button", onclick: stopPropagation }, "Stop the propagation");
  let isWaiting = true;
  const busy = make("p", { className: "busy" }, "Your last edits are not all saved yet.");
  ask("Waiting", [busy, stop], {}).then(() => isWaiting = false);
  while (isWaiting && isBusy()) {
    stop.hidden = !isPropagating();
    await pause(50);
  }
  return isWaiting;
}

/**
 * Makes the parts of a form that show which frames would become labels, and let the user take more.
 * `onChange` is called whenever `isReady` may have changed.
 */
export async function labelChoices(onChange) {
  const unchecked = checkbox("Also take unchecked frames that have masks, mistakes and all");
  const incomplete = checkbox("The objects without a mask are out of sight: take those frames too");
  const choices = () => ({
    unchecked: unchecked.firstChild.checked,
    incomplete: incomplete.firstChild.checked,
  });
  const findings = make("div");
  let [review, awaited] = [null, 0];
  const refresh = async () => {
    review = await inTurn(() => post("review", choices()));
    findings.replaceChildren(...findingsOf(review));
    incomplete.hidden = !review.gaps.length;
  };
  unchecked.onchange = incomplete.onchange = async () => {
    awaited++; // What is taken is what has been shown.
    onChange();
    await refresh();
    awaited--;
    if (findings.isConnected) onChange();
  };
  await refresh();
  const rule = "Only checked frames become labels. In those, all that has no mask is learnt as " +
    "background, so each object must have one, or be marked Not here.";
  const parts = [findings, quiet(rule), incomplete, unchecked];
  return { parts, choices, review, isReady: () => !awaited && !review.obstacle };
}

export async function exportLabels() {
  if (!await waitForEdits()) return;
  const offer = () => $("#dialog .primary").disabled = !labels.isReady();
  const labels = await labelChoices(offer);
  const answer = ask("Export labels", labels.parts, { confirm: "Export" });
  offer();
  if (await answer) await write("export", labels.choices(), "Exported");
}

function findingsOf({ summary, classes, gaps, warnings, obstacle }) {
  const rows = gaps.slice(0, MOST_GAPS).map(({ video, frame, object, text }) => {
    const onclick = () => (dismiss(), goToObject(video, frame, object));
    const button = make("button", { type: "button", className: "link", onclick }, "Go there");
    return make("p", { className: "note row" }, text, button);
  });
  const more = gaps.length > MOST_GAPS ? [`So it is with ${gaps.length - MOST_GAPS} more.`] : [];
  const kinds = `${classes.length > 1 ? "classes" : "class"} ${classes.join(", ")}`;
  const standing = make("p", {}, obstacle ?? `The labels are ${summary}, of the ${kinds}.`);
  return [standing, ...rows, ...[...more, ...warnings].filter((x) => x !== obstacle).map(note)];
}

export const saveTracks = async () => await waitForEdits() && write("save", {}, "Saved");

async function write(path, request, done) {
  showBusy("Writing", "A long video may take minutes.");
  try {
    const written = await inTurn(() => post(path, request));
    const { summary, folder, warnings, commands, reports } = written;
    const more = path === "save"
      ? " The measurements are in its folder measures. The original tracks are as they were."
      : "";
    tell(
      done,
      make("p", {}, `Wrote ${summary} to `, make("code", {}, folder), `.${more}`),
      ...Object.entries(reports).map(reportLink),
      ...warnings.map(note),
      make("p", {}, "To go further in a terminal, in the folder where you started mmvis label:"),
      ...commands.flatMap(copyable),
    );
  } catch (error) {
    tell("Nothing was written", make("p", {}, error.message));
  }
}

/** Links to a copy of a report in the browser, since a plain link could not bring the token. */
function reportLink([unit, number], _, all) {
  const text = all.length > 1 ? `Open the report in ${unit}` : "Open the report";
  const link = make("a", { target: "_blank", className: "busy" }, text);
  get(`reports/${number}`).then((html) => {
    const href = URL.createObjectURL(new Blob([html], { type: "text/html" }));
    Object.assign(link, { href, className: "" });
  }, (error) => link.replaceWith(error.message));
  return make("p", {}, link);
}
