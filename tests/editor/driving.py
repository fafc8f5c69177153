"""Runs the editor, and works its page as a user does."""

import csv
import subprocess
import sys
import threading
from contextlib import closing, contextmanager

from playwright.sync_api import expect

from mmvis.editor.launch import Server
from mmvis.editor.project import open_project
from mmvis.editor.workspace import Workspace
from tests.prompts.stand_in import StandIn
from tests.support import ROOT

expect.set_options(timeout=30_000)

# Playwright's own waiting looks more and more seldom, and would take most of the tests' time.
_DRAWN = """async (waits) => {
    const end = Date.now() + 30_000;
    do {
        if (Date.now() > end) throw new Error("The page is still saving.");
        await new Promise(requestAnimationFrame);
    } while (waits && (document.querySelector("#saved").textContent === "Saving…" ||
        document.body.ariaBusy === "true"));
}"""


class Gated(StandIn):
    """It propagates one frame each time that it is let."""

    slow = True

    def __init__(self):
        super().__init__()
        self.gate = threading.Semaphore(0)

    def propagate(self, steps):
        for answers in super().propagate(steps):
            yield answers
            self.gate.acquire(timeout=30)


class Served(Server):
    def __init__(self, workspace):
        super().__init__(workspace, 0)
        self.workspace, self.project = workspace, workspace.opened

    def document(self, video=1):
        return self.project.document(video)

    def mask(self, number, frame, video=1):
        return self.document(video).bitmap(self.document(video).row(number, frame))

    def drawn(self, group="zones", video=1):
        return {x.name: x for x in getattr(self.document(video).arena(), group) or []}


@contextmanager
def serving(source, model=StandIn, out=None):
    with open_project(source, out) as project, closing(Workspace(project, model)) as workspace:
        server = Served(workspace)
        (thread := threading.Thread(target=server.run)).start()
        try:
            yield server
        finally:
            server.stop()
            thread.join()


@contextmanager
def command(source):
    """`mmvis label` with the stand-in, and what it prints."""
    script = (
        "import sys, mmvis.cli, mmvis.prompts, tests.prompts.stand_in as quick\n"
        "mmvis.prompts.load_model = lambda _: quick.StandIn()\n"
        "sys.exit(mmvis.cli.main(sys.argv[1:]))"
    )
    words = [sys.executable, "-c", script, "label", source, "--port", "0", "--no-browser"]
    with subprocess.Popen(words, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, "".join(process.stdout.readline() for _ in range(9))
        finally:
            process.kill()


def rows_of(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


class Page:
    def __init__(self, page, link):
        self.page, self.errors, self.find = page, [], page.locator
        page.on("pageerror", lambda error: self.errors.append(error))
        page.on("dialog", lambda dialog: dialog.accept())  # as to leaving with unsaved edits
        page.goto(link)
        self.waits = True  # for each edit's answer

    def shows(self, frame):
        expect(self.find("body")).to_have_attribute("data-frame", str(frame))
        return self.saved()

    def says(self, selector, text):
        expect(self.find(f"{selector}:visible")).to_contain_text(text)

    def saved(self):
        """Waits until no edit is under way, other than a propagation."""
        self.page.evaluate(_DRAWN, self.waits)
        return self

    @contextmanager
    def hurrying(self):
        """Goes on without waiting for answers."""
        self.waits = False
        yield
        self.waits = True

    @contextmanager
    def holding(self, path="change"):
        """Keeps such requests from the server until the block has ended."""
        held, pattern = [], f"**/api/{path}"
        self.page.route(
            pattern, lambda route: held.append(route) if self.holds else route.fallback()
        )
        self.holds = True
        with self.hurrying():
            yield
        self.holds = False
        for route in held:
            route.fallback()
        self.saved()

    def dismiss(self, text, button="Cancel"):
        self.says("#dialog", text)
        self.button(button)

    def at(self, point):
        """Where a point of the frame lies in the window."""
        script = """async (point) => {
            const [x, y] = (await import("/page/camera.js")).toScreen(point);
            const { left, top } = document.querySelector("#stage").getBoundingClientRect();
            return [x + left, y + top];
        }"""
        return tuple(self.page.evaluate(script, list(map(float, point))))

    def state(self, path):
        return self.page.evaluate(f"async () => (await import('/page/state.js')).state.{path}")

    def colour_at(self, point):
        """What the stage shows at a point of the frame, as red, green, blue and opacity."""
        script = """async (canvas, point) => [...canvas.getContext("2d")
            .getImageData(...(await import("/page/camera.js")).toScreen(point), 1, 1).data]"""
        return self.find("#stage canvas").evaluate(script, list(point))

    def open(self, title):
        """Chooses a video, and waits for its frame."""
        self.find("#videos").select_option(label=title)
        self.saved()
        expect(self.find("body")).not_to_have_attribute("data-frame", "")
        return self

    def click(self, point, **options):
        self.page.mouse.click(*self.at(point), **options)
        self.saved()

    def drag(self, start, end):
        mouse = self.page.mouse
        mouse.move(*self.at(start))
        mouse.down()
        mouse.move(*self.at(end), steps=2)
        mouse.up()
        self.saved()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.saved()

    def button(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()
        self.saved()

    def fill(self, selector, text):
        self.find(selector).fill(str(text))
        self.press("Enter")

    def go_to(self, frame):
        self.fill("#frame", frame)
        self.shows(frame)

    def select(self, name):
        self.find("#objects li", has=self.page.get_by_text(name, exact=True)).click()
        self.saved()

    def draw(self, tool, start, end, **fields):
        """Drags out a zone, a line, an arena or the scale, and fills in its form."""
        self.button(tool)
        self.drag(start, end)
        for name, value in fields.items():
            self.find(f"#dialog [name={name}]").fill(str(value))
        self.find("#dialog .primary").click()
        self.saved()

    def propagate(self, direction, until):
        self.button(direction)
        self.shows(until)
        self.says("#saved", "All edits saved")
