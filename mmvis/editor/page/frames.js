// Goes to frames. A picture and its masks appear together, and frames that are passed are skipped.

import { get, getPicture } from "./api.js";
import { clamp, pause } from "./dom.js";
import { withPaths } from "./masks.js";
import { state, update } from "./state.js";

const KEPT_PICTURES = 12;
const pictures = new Map(); // promises, by address
let loading = null;
let outdated = false;

const addressOf = (video, frame) => `videos/${video.id}/frames/${frame}`;

export function goTo(frame, { following = false } = {}) {
  if (!state.video) return;
  update({ frame: clamp(frame, 0, state.video.length - 1), following });
  return reloadFrame();
}

export function reloadFrame() {
  outdated = true;
  return loading ??= catchUp().finally(() => loading = null);
}

async function catchUp() {
  while (outdated && state.video) {
    outdated = false;
    const { video, frame, shown: earlier } = state;
    const [picture, answer] = await Promise.all([
      pictureOf(video, frame),
      get(`${addressOf(video, frame)}/masks`).catch((error) => ({ masks: [], error })),
    ]);
    if (video !== state.video) continue;
    const masks = answer.masks.map((mask) => withPaths(mask, video.height));
    update({ shown: { frame, ...picture, ...answer, masks } });
    const step = frame - (earlier?.frame ?? frame - 1);
    const next = frame + step;
    if (Math.abs(step) === 1 && next >= 0 && next < video.length) pictureOf(video, next);
  }
}

function pictureOf(video, frame) {
  const address = `${addressOf(video, frame)}/picture`;
  const promise = pictures.get(address) ?? getPicture(address).then(
    (picture) => ({ picture }),
    (error) => (pictures.delete(address), { error }),
  );
  pictures.delete(address);
  pictures.set(address, promise);
  if (pictures.size > KEPT_PICTURES) pictures.delete(pictures.keys().next().value);
  return promise;
}

let playback = null;

/** Plays or pauses. Playing shows every frame, and so may be slower than life. */
export async function togglePlaying() {
  update({ playing: !state.playing });
  const token = playback = Symbol();
  const hasNext = () => state.video && state.frame < state.video.length - 1;
  if (state.playing && !hasNext()) await goTo(0);
  while (state.playing && playback === token && hasNext() && state.link === "up") {
    const period = Math.min(1000 * state.video.stride / state.video.rate, 500);
    await Promise.all([goTo(state.frame + 1), pause(period)]);
  }
  if (playback === token) update({ playing: false });
}
