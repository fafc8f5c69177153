// The bars above and below the frame, and the notice that covers the page when the server is gone.

import { isAllChecked } from "./actions.js";
import { $, icon, make } from "./dom.js";
import { goTo } from "./frames.js";
import { checkedCount, isPropagating, numberOf, state, watch } from "./state.js";
import { open } from "./sync.js";
import { clock, counted } from "./words.js";

const BARRIERS = {
  gone: [
    "The server is gone",
    "All that was shown as saved is safe. If you use an ssh tunnel, start it again, and this page " +
    "goes on. If mmvis label has ended, run the same command, and open its new link.",
  ],
  denied: [
    "This page needs its link",
    "Open the whole link that mmvis label printed in the terminal. It is a new one at each start.",
  ],
};

watch(["link", "pending"], () => {
  const barrier = $("#barrier");
  if (state.link === "up") return barrier.close();
  [$("#barrier h1").textContent, $("#barrier p").textContent] = BARRIERS[state.link];
  $("#barrier .note").hidden = !state.pending;
  if (!barrier.open) barrier.showModal();
});
$("#barrier").addEventListener("close", () => state.link === "up" || $("#barrier").showModal());

watch(["project"], () => {
  const { kind, videos, out, source } = state.project;
  document.body.dataset.kind = kind;
  document.title = `${videos.length > 1 ? source : videos[0].title} · mmvis label`;
  $("#saved").title = `Your edits are in ${out}`;
  $("#title").textContent = videos.length > 1 ? "" : videos[0].title;
  $("#videos").hidden = videos.length < 2;
  for (const { id, title } of videos) $("#videos").append(make("option", { value: id }, title));
});
$("#videos").addEventListener("change", (event) => open(Number(event.target.value)));

function standing() {
  if (state.link !== "up") return "Not connected";
  if (state.pending) return "Saving…";
  if (state.typing) return "Press Enter to save";
  if (state.refused) return "The last edit was not saved";
  return isPropagating() ? "Saving the propagation…" : "All edits saved";
}

watch(["status", "pending", "typing", "refused", "link"], () => {
  const className = state.refused && !state.pending ? "bad" : "";
  Object.assign($("#saved"), { textContent: standing(), className });
});

watch(["video", "shown"], () => {
  const { video, shown } = state;
  document.body.dataset.frame = shown ? numberOf(shown.frame) : "";
  if (!video) return $("#frame").value = $("#position").textContent = "";
  const last = numberOf(video.length - 1);
  $("#videos").value = video.id;
  Object.assign($("#frame"), { min: numberOf(0), max: last, step: video.stride });
  if (shown && document.activeElement !== $("#frame")) $("#frame").value = numberOf(shown.frame);
  $("#position").textContent = `of ${last}` +
    (Number.isFinite(shown?.time) ? ` · ${clock(shown.time)}` : "");
});
$("#frame").addEventListener("change", ({ target }) => {
  target.blur();
  if (!state.video) return;
  // A number that the video skips leads on in the direction of the change.
  const { numbers } = state.video;
  const isLater = target.value > numberOf(state.shown?.frame ?? 0);
  const frame = isLater
    ? numbers.findIndex((number) => number >= target.value)
    : Math.max(numbers.findLastIndex((number) => number <= target.value), 0);
  goTo(frame < 0 ? numbers.length - 1 : frame);
});

watch(["playing"], () => {
  $("[data-command=play]").replaceChildren(icon(state.playing ? "pause" : "play"));
});

watch(["project", "overview", "range", "shown"], () => {
  const { range } = state;
  $("#range").hidden = !range;
  if (range) $("#range span").textContent = `Frames ${range.map(numberOf).join(" to ")}`;
  const what = range ? "range" : "frame";
  $("#check").textContent = isAllChecked() ? `Uncheck this ${what}` : `Mark ${what} as checked`;
});

watch(["project", "overview"], () => {
  const flags = state.overview.stops.length;
  $("#flags").textContent = flags ? `Next of ${counted(flags, "flag")}` : "No flags";
  $("#checked").textContent = `${counted(checkedCount(), "frame")} checked`;
});
