"""Two tabs edit at random, through slow and lost answers, reloads and kills of the server.

Each tab has its own things to change, which share the database's items with the other's: frames of
the same tracks, and lines of the same video. So a dict for each tab tells what must be there.
MMVIS_SEEDS=N tries more seeds.
"""

import json
import os
import random
import re
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pytest

pytest.importorskip("playwright")

from tests.editor.driving import command, rows_of
from tests.editor.scene import centre
from tests.support import read_json

FRAMES, BALLS = range(10, 14), {1: "red", 2: "green"}
KINDS = [("class",), ("line",), ("checked",), ("mask", 1), ("mask", 2)]
KILLS = 2

# It holds up changes on their way there or back, and loses some, or their answers, once.
_NETWORK = """{
    let seed = %d;
    const random = () => (seed = seed * 48271 %% 2147483647) / 2147483647;
    const dawdle = () => new Promise((done) => setTimeout(done, random() ** 2 * 500));
    const [send, tried] = [fetch, new Set()];
    globalThis.fetch = async (path, options) => {
        if (path !== "/api/change") return send(path, options);
        const key = options.headers["Idempotency-Key"], fate = tried.has(key) ? 1 : random();
        tried.add(key);
        await dawdle();
        if (fate < 0.1) throw new TypeError("The request is lost.");
        const answer = await send(path, options);
        await dawdle();
        if (fate < 0.6) throw new TypeError("The answer is lost.");
        return answer;
    };
}"""


def stored(link):
    """Asks the server for each thing that the tabs change."""
    address, token = link.split("#")

    def get(path):
        request = Request(
            f"{address}api/videos/1/{path}", None, {"Authorization": f"Bearer {token}"}
        )
        with build_opener(ProxyHandler({})).open(request) as answer:
            return json.load(answer)

    overview = get("overview")
    found = {("class", x["number"]): x["category"] for x in overview["objects"]}
    found |= {("line", x["name"]): True for x in overview["arena"].get("lines", [])}
    for _, kind, start, stop in overview["spans"]:
        found |= {("checked", x): True for x in range(start, stop) if kind == "checked"}
    for frame in FRAMES:
        for mask in get(f"frames/{frame}/masks")["masks"]:
            found["mask", mask["object"], frame] = "ball" if mask["box"] else "absent"
    return found


class User:
    """Works one tab. Its things are in one of `states`: that last shown as saved, or a later."""

    def __init__(self, page, number, rng, link):
        self.page, self.number, self.rng, self.frames = page, number, rng, FRAMES[number - 1 :: 2]
        self.lines = [f"{number}{letter}" for letter in "ab"]
        self.keys = [("class", number), *(("line", name) for name in self.lines)]
        self.keys += [("checked", frame) for frame in self.frames]
        self.keys += [("mask", ball, frame) for ball in BALLS for frame in self.frames]
        self.states, self.history = [self.own(stored(link))], []

    def own(self, things):
        return {key: things.get(key) for key in self.keys}

    def glance(self):
        self.page.saved()
        if self.page.find("#saved").inner_text() == "All edits saved":
            del self.states[:-1]

    def wait(self):
        self.page.page.bring_to_front()
        self.page.saved().says("#saved", "All edits saved")
        del self.states[:-1]

    def compare(self, things):
        assert self.own(things) in self.states

    def resume(self, things):
        """Goes on from whichever state a reload or a kill has left."""
        self.compare(things)
        self.history = self.history if len(self.states) == 1 else []
        self.states = [self.own(things)]

    def undo(self):
        before, frame = self.history.pop()
        self.page.page.bring_to_front()
        self.page.press("Control+z")
        self.states.append(before)
        self.wait()
        self.page.shows(frame)

    def edit(self, kind):
        page, rng = self.page, self.rng
        key = rng.choice([key for key in self.keys if key[: len(kind)] == kind])
        page.page.bring_to_front()  # A tab in the background is drawn seldom.
        if any(state[key] != self.states[-1][key] for state in self.states):
            self.wait()  # What a key or a button does depends on what the page shows.
        old, frame = self.states[-1][key], key[-1] if key[-1] in FRAMES else rng.choice(FRAMES)
        new = None if old else True
        page.go_to(frame)
        if page.find("#zones-tab").is_visible() != (key[0] == "line"):
            page.button("Zones and scale" if key[0] == "line" else "Tracks")
        if key[0] == "line" and old:
            page.button(f"Remove {key[1]}")
        elif key[0] == "line":
            page.draw("Line", (20, 10), (20, 60), name=key[1])
        elif key[0] == "checked":
            page.press("Enter")
        elif key[0] == "class":
            page.select(str(self.number))
            page.fill("#category", new := f"{old}+")
        else:
            page.select(str(key[1]))
            new = rng.choice([x for x in (None, "absent", "ball") if x != old])
            page.press({None: "Backspace", "absent": "a", "ball": "c"}[new])
            if new == "ball":
                page.click(centre(BALLS[key[1]], frame))
        self.history.append((self.states[-1], frame))
        self.states.append(self.states[-1] | {key: new})
        self.glance()


def assert_exported(page, things):
    """The other tab's edits are saved. This one's need not be, since exporting waits for them."""
    there = {key[1:] for key, value in things.items() if key[0] == "mask" and value == "ball"}
    classes = {number: things["class", number] for number in BALLS}
    page.button("Save tracks")
    page.says("#dialog", "Wrote")
    folder = Path(page.find("#dialog p code").inner_text())
    rows = [(int(x["track"]), int(x["frame"]), x["class"]) for x in rows_of(folder / "tracks.csv")]
    expected = {(number, frame, classes[number]) for number, frame in there}
    assert {row for row in rows if row[0] in BALLS and row[1] in FRAMES} == expected
    zones = read_json(folder / "zones.json") if (folder / "zones.json").exists() else {"videos": {}}
    lines = {x["name"] for layout in zones["videos"].values() for x in layout.get("lines", [])}
    assert lines == {key[1] for key, value in things.items() if key[0] == "line" and value}

    page.button("Close")
    page.button("Export labels")
    page.says("#dialog", "Only checked frames")
    if (incomplete := page.page.get_by_label("out of sight")).is_visible():
        incomplete.check()
    page.button("Export")
    page.says("#dialog", "Wrote")
    labels = read_json(Path(page.find("#dialog p code").inner_text(), "labels.json"))
    frames = [int(Path(name).stem) for name in labels["videos"][0]["file_names"]]
    assert frames == [0, *(x for x in FRAMES if things["checked", x])]
    names = {x["id"]: x["name"] for x in labels["categories"]}
    for number, track in zip(BALLS, labels["annotations"], strict=False):
        masked = [x for x, mask in zip(frames, track["segmentations"], strict=True) if mask]
        assert masked == [x for x in frames if x == 0 or (number, x) in there]
        assert names[track["category_id"]] == classes[number]


@pytest.mark.parametrize("seed", range(int(os.environ.get("MMVIS_SEEDS", "1"))))
def test_whatever_was_shown_as_saved_is_stored_and_exported(tracks, visit, seed):
    rng, users = random.Random(seed), []
    for run in range(KILLS + 1):
        with command(tracks) as (_, printed):
            link = re.search(r"http://\S+", printed)[0]
            for user in users:
                user.resume(stored(link))
                user.history = []  # Those of an earlier run belong to both tabs.
                user.page.page.goto(link)
            for number in [] if users else BALLS:
                page = visit(link, _NETWORK % rng.randrange(1, 2**31 - 1)).shows(0)
                users.append(User(page, number, rng, link))
                if number == 1:
                    page.press("Enter")  # so that there is always a label
                page.waits = False
            for user in users:
                user.page.says("#count", "3 objects")
            for kind in rng.sample(KINDS, len(KINDS) if run < KILLS else 2):
                first, second = rng.sample(users, 2)
                first.edit(kind)
                if luck := rng.randrange(4):
                    second.edit(kind)
                if luck > 1:
                    second.wait()
                    first.undo()
                elif run < KILLS:
                    first.page.page.bring_to_front()
                    first.page.page.reload()
                    first.page.says("#count", "3 objects")
                    first.resume(stored(link))
                things = stored(link)
                for user in users:
                    user.compare(things)
            first.wait()
            second.edit(rng.choice(KINDS))  # It is under way at the kill, or at the export.
            if run == KILLS:
                assert_exported(second.page, first.states[-1] | second.states[-1])
