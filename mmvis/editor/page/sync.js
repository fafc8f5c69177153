// Keeps the page and the server in step: opens videos, sends changes in turn, and asks for news.

import { findRound, get, getStatus, post, tab } from "./api.js";
import { fit } from "./camera.js";
import { ask, note, tell } from "./dialogs.js";
import { make, pause, toast } from "./dom.js";
import { goTo, reloadFrame } from "./frames.js";
import { isPropagating, state, update, watch } from "./state.js";
import { FLAGS } from "./words.js";

const REST = 400; // ms on a frame, before the model prepares it
let queue = Promise.resolve();
let answered = 0; // changes
let opening = null;

export async function start() {
  await findRound();
  const [{ rounds, ...status }, project] = await Promise.all([getStatus(), get("summary")]);
  const { view, videos, classes, kind } = project;
  const category = view.category ?? classes[0] ?? state.category;
  update({ project, status, rounds, category, tool: kind === "tracks" ? "select" : "click" });
  poll();
  const notes = [...project.warnings];
  for (const { id } of videos.toSorted((a, b) => (b.id === view.video) - (a.id === view.video))) {
    await open(id);
    if (!state.fault) break;
    notes.push(state.fault);
  }
  if (notes.length) tell("Before you start", ...notes.map(note));
}

/** Opens a video at a frame, or else where the user last was in it. */
export async function open(id, frame) {
  const token = opening = Symbol();
  saveView(false);
  update({ overview: arranged({ objects: [], arena: {}, spans: [] }), selected: null });
  update({ video: null, shown: null, fault: null, range: null, suggested: null, draft: null });
  update({ picking: null, isNew: false, shape: null, sent: [], isOpening: true });
  try {
    const video = await get(`videos/${id}`);
    if (opening !== token) return;
    const { view, suggested, length } = video;
    update({ video, suggested, selected: view.object ?? null, stretch: { start: 0, length } });
    fit();
    await goTo(frame ?? view.frame ?? 0);
    await reloadOverview();
  } catch (error) {
    if (opening === token) update({ fault: error.message });
  }
  if (opening === token) update({ isOpening: false });
}

/** Runs a task once all earlier ones have ended. Every change, export and save goes this way. */
export function inTurn(task) {
  const result = queue.then(task);
  queue = result.catch(() => {});
  return result;
}

/**
 * Gives the server's answer, or null if the change was not made. `describe` is called in the
 * change's turn, when earlier ones may have made a new object. The `draft` shows until the result
 * does, and tells in which frame it was begun.
 * `onSaved` also learns whether the change's video is still the open one.
 */
export async function change(describe, { draft, onSaved, onRefused } = {}) {
  const { video, shown, pending } = state;
  if (!shown) return null;
  const where = { tab, video: video.id, frame: draft?.frame ?? shown.frame };
  update({ pending: pending + 1, refused: pending > 0 && state.refused });
  update({ sent: draft ? [...state.sent, draft] : state.sent, playing: false, following: false });
  const answer = await inTurn(async () => {
    const answer = await send({ ...where, ...describe() }).catch((error) => {
      update({ refused: true });
      onRefused ? onRefused(error.message) : toast(error.message, true);
      return null;
    });
    if (answer) update({ status: answer.status });
    if (answer) onSaved?.(answer, video === state.video);
    answered++;
    await reloadFrame();
    return answer;
  });
  await reloadOverview().catch(() => {});
  update({ pending: state.pending - 1, sent: state.sent.filter((x) => x !== draft) });
  return answer;
}

/** Sends a change. If it would replace something, the server asks, and the user decides. */
async function send(request) {
  try {
    return await post("change", request);
  } catch (error) {
    const { confirm, message } = error;
    if (!confirm) throw error;
    const isSure = await ask("Are you sure?", [make("p", {}, message)], { confirm, unasked: true });
    return isSure && post("change", { ...request, sure: true });
  }
}

let overviews = Promise.resolve();

function reloadOverview() {
  return overviews = overviews.catch(() => {}).then(async () => {
    const { video, selected } = state;
    const answer = video && await get(`videos/${video.id}/overview`);
    if (!video || video !== state.video) return;
    const overview = arranged(answer);
    const isGone = selected === state.selected && !overview.objects.has(selected);
    update({ overview, ...(isGone && { selected: null, picking: null }) });
  });
}

/** Sorts the spans into lanes. `stops` are the places that D visits: a frame and an object each. */
function arranged({ objects, arena, spans }) {
  const lanes = new Map(objects.map(({ number }) => [number, []]));
  const [flags, checked] = [[], []];
  for (const [object, kind, start, stop] of spans) {
    const span = { object, kind, start, stop };
    (kind === "checked" ? checked : lanes.get(object))?.push(span);
    if (kind in FLAGS) flags.push(span);
  }
  const order = (a, b) => a.start - b.start || a.object - b.object;
  const stops = flags.toSorted(order).filter((x, at, all) => !at || order(x, all[at - 1]));
  const byNumber = new Map(objects.map((x) => [x.number, x]));
  return { objects: byNumber, arena, lanes, flags, stops, checked };
}

async function poll() {
  while (true) {
    try {
      const [before, earlier] = [answered, state.rounds];
      const { rounds, ...status } = await getStatus();
      const isNews = JSON.stringify(rounds) !== JSON.stringify(earlier);
      if (isNews && state.rounds === earlier) update({ rounds });
      if (!state.pending && before === answered) await takeIn(status);
    } catch { /* The next change meets the same fault, and tells of it. */ }
    await pause(isPropagating() ? 200 : 500);
  }
}

async function takeIn(status) {
  const [{ propagation, changes }, earlier] = [status, state.status];
  if (state.following && propagation?.video === state.video?.id) {
    goTo(propagation.frame, { following: propagation.running });
  }
  if (JSON.stringify(status) === JSON.stringify(earlier)) return;
  update({ status });
  if (propagation?.error && !earlier.propagation?.error) {
    toast(`Propagation failed. ${propagation.error}`, true);
  }
  if (changes !== earlier.changes) await Promise.all([reloadFrame(), reloadOverview()]);
}

let resting;

function saveView(mayPrepare) {
  const { video, shown, selected: object, category, tool } = state;
  clearTimeout(resting);
  if (!shown) return;
  const prepare = mayPrepare && (tool === "click" || tool === "box");
  post("view", { video: video.id, frame: shown.frame, object, category, prepare }).catch(() => {});
}

watch(["shown", "selected", "tool", "playing"], () => {
  clearTimeout(resting);
  if (!state.playing) resting = setTimeout(saveView, REST, true);
});

addEventListener("beforeunload", (event) => {
  document.activeElement?.blur(); // That saves what has been typed.
  if (state.pending) event.preventDefault();
});
