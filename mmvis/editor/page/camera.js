// Which part of the frame the stage shows.

import { $, clamp } from "./dom.js";
import { state, update } from "./state.js";

const MARGIN = 8;
const canvas = $("#stage canvas");
let isFitted = true;

export function toFrame(event) {
  const { x, y, scale } = state.camera;
  const { left, top } = canvas.getBoundingClientRect();
  return [(event.clientX - left - x) / scale, (event.clientY - top - y) / scale];
}

export function toScreen([x, y]) {
  const { camera } = state;
  return [camera.x + x * camera.scale, camera.y + y * camera.scale];
}

function fittingScale() {
  const { width, height } = state.video;
  const room = (side) => Math.max(side - 2 * MARGIN, 1);
  return Math.min(room(canvas.clientWidth) / width, room(canvas.clientHeight) / height);
}

function centreOn([x, y], scale) {
  const [middleX, middleY] = [canvas.clientWidth / 2, canvas.clientHeight / 2];
  update({ camera: { x: middleX - x * scale, y: middleY - y * scale, scale } });
}

export function fit() {
  isFitted = true;
  if (state.video) centreOn([state.video.width / 2, state.video.height / 2], fittingScale());
}

export function pan(right, down) {
  const { x, y, scale } = state.camera;
  isFitted = false;
  update({ camera: { x: x + right, y: y + down, scale } });
}

/** Zooms about a point, which by default is the one under the pointer, or the view's middle. */
export function zoom(factor, point = state.pointer) {
  const { left, top, width, height } = canvas.getBoundingClientRect();
  const [x, y] = point ?? toFrame({ clientX: left + width / 2, clientY: top + height / 2 });
  const [screenX, screenY] = toScreen([x, y]);
  const scale = clamp(state.camera.scale * factor, fittingScale() / 2, 60);
  isFitted = false;
  update({ camera: { x: screenX - x * scale, y: screenY - y * scale, scale } });
}

/** Moves to the box, if it is out of sight. */
export function reveal([x1, y1, x2, y2]) {
  const middle = [(x1 + x2) / 2, (y1 + y2) / 2];
  const [x, y] = toScreen(middle);
  const isInSight = x > 0 && y > 0 && x < canvas.clientWidth && y < canvas.clientHeight;
  if (!isInSight) centreOn(middle, state.camera.scale);
}

new ResizeObserver(() => isFitted ? fit() : pan(0, 0)).observe(canvas);
