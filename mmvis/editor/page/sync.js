// Keeps the page and the server in step: opens videos, sends changes in turn, and asks for news.

import { get, post } from "./api.js";
import { fit } from "./camera.js";
import { tell } from "./dialogs.js";
import { make, toast } from "./dom.js";
import { goTo, reloadFrame } from "./frames.js";
import { isPropagating, state, update, watch } from "./state.js";
import { FLAGS } from "./words.js";

const PATIENCE = 20_000; // ms, after which a silent server counts as gone
const REST = 400; // ms on a frame, before the model prepares it
let revision = -1; // of what the page shows. The server refuses a change to any other.
let queue = Promise.resolve();
let opening = null;

export async function start() {
  const status = await get("status");
  const project = await get("summary");
  const { view, videos, classes, kind } = project;
  const category = view.category ?? classes[0] ?? state.category;
  update({ project, status, category, tool: kind === "tracks" ? "select" : "click" });
  revision = status.revision;
  poll();
  if (videos.some(({ id }) => id === view.video)) await open(view.video, view.frame, view.object);
  else await open(videos[0].id);
  const notes = project.warnings.map((warning) => make("p", { className: "note" }, warning));
  if (notes.length) tell("Before you start", ...notes);
}

export async function open(id, frame = 0, selected = null) {
  const token = opening = Symbol();
  update({ overview: arranged({ objects: [], arena: {}, spans: [] }), selected: null });
  update({ video: null, shown: null, fault: null, range: null, varied: null, draft: null });
  try {
    const video = await get(`videos/${id}`);
    if (opening !== token) return;
    update({ video, selected, picking: null, stretch: { start: 0, length: video.length } });
    fit();
    await goTo(frame);
    await reloadOverview();
  } catch (error) {
    if (opening === token) update({ fault: error.message });
  }
}

/**
 * Gives the server's answer, or null if it has refused. `describe` is called in the change's turn,
 * when earlier ones may have made a new object. The `draft` shows until the masks do.
 */
export function change(describe, { draft, onSaved } = {}) {
  if (!state.shown) return Promise.resolve(null);
  const where = { video: state.video.id, frame: state.shown.frame };
  const sent = draft ? [...state.sent, draft] : state.sent;
  update({ pending: state.pending + 1, sent, playing: false, following: false });
  const saved = queue.then(() => send({ ...where, ...describe(), revision }, onSaved));
  queue = saved.then(reloadFrame).then(() =>
    update({ sent: state.sent.filter((x) => x !== draft) })
  );
  return queue.then(reloadOverview).catch(() => {}).then(() => {
    update({ pending: state.pending - 1 });
    return saved;
  });
}

async function send(request, onSaved) {
  try {
    const answer = await post("change", request);
    revision = answer.status.revision;
    update({ status: answer.status });
    onSaved?.(answer);
    return answer;
  } catch (error) {
    toast(error.message, true);
    return null;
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

function arranged({ objects, arena, spans }) {
  const lanes = new Map(objects.map(({ number }) => [number, []]));
  const [flags, checked] = [[], []];
  for (const [object, kind, start, stop] of spans) {
    const span = { object, kind, start, stop };
    (kind === "checked" ? checked : lanes.get(object))?.push(span);
    if (kind in FLAGS) flags.push(span);
  }
  return { objects: new Map(objects.map((x) => [x.number, x])), arena, lanes, flags, checked };
}

async function poll() {
  try {
    const before = revision;
    const status = await get("status", { signal: AbortSignal.timeout(PATIENCE) });
    if (!state.pending && before === revision) await takeIn(status);
  } catch { /* `state.link` tells of it. */ }
  setTimeout(poll, isPropagating() ? 200 : 500);
}

async function takeIn(status) {
  const [{ propagation, changes }, earlier] = [status, state.status];
  if (state.following && propagation?.video === state.video?.id) {
    goTo(propagation.frame, { following: propagation.running });
  }
  if (JSON.stringify(status) === JSON.stringify(earlier) && status.revision === revision) return;
  update({ status });
  if (propagation?.error && !earlier.propagation?.error) {
    toast(`Propagation failed. ${propagation.error}`, true);
  }
  if (changes !== earlier.changes || status.revision !== revision) {
    await Promise.all([reloadFrame(), reloadOverview()]);
    if (!state.pending) revision = Math.max(revision, status.revision);
  }
}

let resting;

watch(["shown", "selected", "tool", "playing"], () => {
  clearTimeout(resting);
  resting = setTimeout(() => {
    const { video, shown, selected: object, category, tool, playing } = state;
    if (!shown || playing) return;
    const prepare = tool === "click" || tool === "box";
    post("view", { video: video.id, frame: shown.frame, object, category, prepare }).catch(
      () => {},
    );
  }, REST);
});

addEventListener("beforeunload", (event) => state.pending && event.preventDefault());
