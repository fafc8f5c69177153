// Asks for an export, and shows the commands that come next.

import { post } from "./api.js";
import { ask, tell } from "./dialogs.js";
import { make } from "./dom.js";
import { checkedCount, state } from "./state.js";
import { counted } from "./words.js";

export async function exportLabels() {
  const others = state.project.videos.length > 1
    ? " The other videos' checked frames are exported too."
    : "";
  const standing = checkedCount()
    ? `You have checked ${counted(checkedCount(), "frame")} of this video.`
    : "No frame of this video is checked yet. Press Enter on those in which every object is right.";
  const choice = await ask("Export labels", [
    make("p", { className: checkedCount() ? "" : "note" }, standing + others),
    make(
      "p",
      { className: "quiet" },
      "Only checked frames become labels. In those, all that has no mask is learnt as background, " +
        "so each object must have one.",
    ),
    make(
      "label",
      {},
      make("input", { type: "checkbox", name: "unchecked" }),
      "Also export unchecked frames that have masks, mistakes and all",
    ),
  ], { confirm: "Export" });
  if (choice) await write("export", { unchecked: "unchecked" in choice }, "Exported");
}

export const saveTracks = () => write("save", {}, "Saved");

async function write(path, request, done) {
  ask("Writing", [make("p", { className: "busy" }, "A long video may take minutes.")], {
    cancel: null,
  });
  try {
    const { summary, folder, warnings, commands } = await post(path, request);
    const more = path === "save"
      ? " The measurements are in its folder measures. The original tracks are as they were."
      : "";
    tell(
      done,
      make("p", {}, `Wrote ${summary} to `, make("code", {}, folder), `.${more}`),
      ...warnings.map((warning) => make("p", { className: "note" }, warning)),
      make("p", {}, "Next, in a terminal, in the folder where you started mmvis label:"),
      ...commands.flatMap(copyable),
    );
  } catch (error) {
    tell("Nothing was written", make("p", {}, error.message));
  }
}

function copyable([purpose, line]) {
  const button = make("button", { type: "button" }, "Copy");
  button.onclick = () =>
    navigator.clipboard.writeText(line).then(() => button.textContent = "Copied");
  const words = line.split(" ").flatMap((word) => [" ", make("span", {}, word)]).slice(1);
  return [
    make("p", { className: "quiet" }, purpose),
    make("div", { className: "command" }, make("code", {}, ...words), button),
  ];
}
