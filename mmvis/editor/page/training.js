// Starts rounds of training and tracking, shows how the last one stands, and goes between them.

import { enterRound, get, getPicture, post, round } from "./api.js";
import { ask, copyable, field, note, quiet, showBusy, tell } from "./dialogs.js";
import { $, make, toast } from "./dom.js";
import { labelChoices, waitForEdits } from "./exports.js";
import { state, update, watch } from "./state.js";
import { inTurn } from "./sync.js";
import { roughly } from "./words.js";

const LOG_LINES = 14;

export const isTraining = () => ["running", "stopping"].includes(state.rounds?.state);

/** Asks what to learn from and how many animals there are, and starts a round. */
export async function trainAndTrack() {
  if (!await waitForEdits()) return;
  const labels = await labelChoices(() => offer());
  const { count, obstacle, classes, hasArenas, hadArenas, hasModel } = labels.review;
  const way = (value, checked, text) =>
    make("label", {}, make("input", { type: "radio", name: "way", value, checked }), text);
  const [alone, taught] = [
    way("background", Boolean(obstacle), "By itself: the camera is fixed, and the animals move"),
    way("frames", !obstacle, "From the frames that I have checked"),
  ];
  const number = field(`How many animals does each ${hasArenas ? "arena" : "video"} show?`, {
    name: "count",
    type: "number",
    min: 1,
    value: hasArenas === hadArenas && count || "",
  });
  const kind = field("What are they?", {
    name: "category",
    maxLength: 200,
    value: classes[0] ?? state.project.classes[0] ?? "animal",
  });
  const ofFrames = make(
    "div",
    {},
    quiet("Leave the number out if it varies. With it, the animals keep their identities better."),
    ...labels.parts,
    ...hasModel ? [quiet("The training starts from the model that made these tracks.")] : [],
  );
  const offer = () => {
    const isAlone = alone.firstChild.checked;
    [kind.hidden, ofFrames.hidden] = [!isAlone, isAlone];
    number.lastChild.required = kind.lastChild.required = isAlone;
    $("#dialog .primary").disabled = !isAlone && !labels.isReady();
  };
  alone.onchange = taught.onchange = offer;
  const after = quiet(
    "That takes some minutes, and you can go on working. The new tracks get your zones and arenas." +
      (state.project.kind === "tracks" ? " Corrections and names stay with these tracks." : ""),
  );
  const asked = ask("Train and track", [alone, taught, number, kind, ofFrames, after], {
    confirm: "Start",
  });
  offer();
  const answer = await asked;
  if (!answer) return;
  const source = answer.way === "frames"
    ? { choices: labels.choices() }
    : { category: answer.category };
  await start("train", { count: Number(answer.count) || null, ...source });
}

/** Starts a round like the open one. It asks only if something is missing, or has changed. */
export async function trainAgain() {
  if (!await waitForEdits()) return;
  const review = await inTurn(() => post("review", {}));
  if (review.obstacle) return toast(review.obstacle, true);
  const isNew = (name) => !state.project.trackedClasses.includes(name);
  const isUnclear = review.warnings.length || review.classes.some(isNew) ||
    review.hasArenas !== review.hadArenas;
  if (isUnclear) return trainAndTrack();
  if (await start("train", { count: review.count, choices: {} })) {
    toast(`The model now learns from ${review.summary}.`);
  }
}

export const resumeRound = () => start("rounds/resume");
export const stopRound = async () => update({ rounds: await post("rounds/stop") });

async function start(path, request) {
  update({ isStarting: true });
  try {
    update({ rounds: await inTurn(() => post(path, request)) });
    return true;
  } catch (error) {
    tell("The training has not started", make("p", {}, error.message));
  } finally {
    update({ isStarting: false });
  }
}

/** Opens a round in this tab, once all edits of the present one are saved. */
export async function visitRound(number) {
  $("#rounds").value = round();
  if (!await waitForEdits()) return;
  showBusy("Opening", "A long video may take a minute.");
  try {
    await inTurn(() => enterRound(number));
    location.reload();
  } catch (error) {
    tell("That round cannot be opened", make("p", {}, error.message));
  }
}

/** Shows the commands and the log of the last round, or of the open one if all are finished. */
export async function showRound() {
  const { last, state: standing, error } = state.rounds;
  const number = standing === "finished" && round() || last;
  const { commands, log, hasPreview } = await get(`rounds/${number}`);
  const parts = commands.flatMap((line, index) =>
    copyable([index ? "And then:" : "In a terminal, this does the same:", line])
  );
  const lines = make("pre", {}, log.slice(-LOG_LINES).join("\n"));
  parts.push(make("details", {}, make("summary", {}, "The end of its log"), lines));
  if (hasPreview) {
    const picture = await getPicture(`rounds/${number}/preview`);
    const canvas = make("canvas", { width: picture.width, height: picture.height });
    canvas.getContext("2d").drawImage(picture, 0, 0);
    const about = "The model learns from outlines like these, which come from the background. " +
      "It ignores the white ones, round animals that touch. If the others are wrong, check the " +
      "number of animals, or outline a few frames by clicks.";
    parts.push(quiet(about), canvas);
  }
  tell(`Round ${number}`, ...error && number === last ? [note(error)] : [], ...parts);
}

function standing() {
  const { last, state: now, report, error } = state.rounds;
  if (state.isStarting) return "Preparing the labels…";
  if (now === "failed") return `Round ${last} has failed. ${error}`;
  if (now === "running" && report) {
    const { title, done, total, unit, seconds_left: left } = report;
    const part = unit === "B" ? "" : `: ${unit} ${done}${total ? ` of ${total}` : ""}`;
    return title + part + (left === null ? "" : `, ${roughly(left)} left`);
  }
  return {
    running: `Round ${last} is at work…`,
    stopping: `Round ${last} is saving its work…`,
    stopped: `Round ${last} has stopped before its end.`,
    finished: last && last !== round() ? `The tracks of round ${last} are ready.` : "",
  }[now];
}

watch(["rounds", "isStarting", "project"], () => {
  if (!state.rounds || !state.project) return;
  const { finished, last, state: now, report } = state.rounds;
  const isBusy = isTraining() || state.isStarting;
  if ($("#rounds").length !== finished.length + 1) {
    const title = (number) => number ? `Round ${number}` : "Original";
    const options = [0, ...finished].map((value) => make("option", { value }, title(value)));
    $("#rounds").replaceChildren(...options);
    $("#rounds").value = round();
  }
  $("#rounds").hidden = !finished.length;
  const [textContent, className] = [standing(), now === "failed" && !isBusy ? "note" : ""];
  Object.assign($("#standing"), { textContent, className, hidden: !textContent });
  const bar = $("#training progress");
  bar.hidden = !isBusy;
  Object.assign(bar, { max: report?.total || 1, value: report?.total ? report.done : 0 });
  const isOffered = {
    train: !isBusy,
    stopRound: isTraining(),
    resumeRound: !isBusy && now !== "finished",
    lastRound: !isBusy && now === "finished" && last !== round(),
    trainAgain: !isBusy && round() > 0 && last === round(),
    showRound: !state.isStarting,
  };
  for (const [name, isOn] of Object.entries(isOffered)) $(`[data-command=${name}]`).hidden = !isOn;
  $("#round-buttons").hidden = !last;
  $("[data-command=train]").classList.toggle("primary", state.project.kind !== "tracks" && !last);
});

$("#rounds").addEventListener("change", ({ target }) => visitRound(Number(target.value)));
