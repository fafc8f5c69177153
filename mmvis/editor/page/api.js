// Talks to the server. A request is repeated until it is answered, and is carried out only once.

import { pause } from "./dom.js";
import { update } from "./state.js";

// The token leaves the address bar, so that it is in no screenshot, and lasts through a reload.
if (location.hash) {
  sessionStorage.token = location.hash.slice(1);
  delete sessionStorage.round;
}
history.replaceState(null, "", "/");
addEventListener("hashchange", () => location.reload());

/** This tab's number. It is stored only during a reload, since a copy of the tab needs its own. */
export const tab = Number(sessionStorage.tab) || Math.ceil(Math.random() * 1e12);
delete sessionStorage.tab;
addEventListener("pagehide", () => sessionStorage.tab = tab);

// The round whose tracks this page shows. It changes only through a reload.
let openRound = Number(sessionStorage.round ?? NaN);
export const round = () => openRound || 0;

/** Has the server open a round for the next reload. Without a number, it is the last one visited. */
export async function enterRound(number = null) {
  sessionStorage.round = await post("rounds/visit", { round: number });
}

/** Finds out which round a page that was opened by its link is to show. */
export async function findRound() {
  if (!Number.isNaN(openRound)) return;
  await enterRound();
  openRound = Number(sessionStorage.round);
}

const PATIENCE = 20_000; // ms, after which a server that tells no status counts as gone
const RETRY = 500; // ms
const MOST_KEPT_ALIVE = 10_000; // characters of a request that is to outlast the page
let underWay = new AbortController();

async function send(path, { read = (response) => response.json(), headers, ...options } = {}) {
  headers = { Authorization: `Bearer ${sessionStorage.token}`, "Mmvis-Round": round(), ...headers };
  for (let tries = 0;; tries++) {
    let response, content;
    try {
      response = await fetch(`/api/${path}`, { headers, signal: underWay.signal, ...options });
      content = await (response.ok ? read(response) : response.json());
    } catch {
      if (tries) update({ link: "gone" });
    }
    if (content !== undefined) {
      update({ link: response.status === 401 ? "denied" : "up" });
      if (response.ok) return content;
      if (response.status !== 401) throw Object.assign(new Error(content.error), content);
    }
    if (tries) await pause(RETRY);
  }
}

export const get = (path) => send(path);

export const getPicture = async (path) =>
  createImageBitmap(await send(path, { read: (response) => response.blob() }));

export function post(path, request = {}) {
  const [body, headers] = [JSON.stringify(request), { "Idempotency-Key": crypto.randomUUID() }];
  return send(path, { method: "POST", body, headers, keepalive: body.length < MOST_KEPT_ALIVE });
}

/** Gives the server's status. If even that hangs, all requests that are under way begin again. */
export async function getStatus() {
  const watchdog = setInterval(() => {
    update({ link: "gone" });
    underWay.abort();
    underWay = new AbortController();
  }, PATIENCE);
  try {
    return await get(`status/${tab}`);
  } finally {
    clearInterval(watchdog);
  }
}
