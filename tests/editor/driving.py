"""Runs the editor, and works its page as a user does."""

import threading
from contextlib import closing, contextmanager

from playwright.sync_api import expect

from mmvis.editor.launch import Server
from mmvis.editor.project import open_project
from mmvis.editor.session import EditorSession
from tests.prompts.stand_in import StandIn

expect.set_options(timeout=30_000)


@contextmanager
def serving(source, model=StandIn, out=None):
    """The server, with its `project`."""
    with open_project(source, out) as project, closing(EditorSession(project, model)) as session:
        server = Server(session, 0)
        server.project = project
        (thread := threading.Thread(target=server.run)).start()
        try:
            yield server
        finally:
            server.stop()
            thread.join()


class Page:
    def __init__(self, page, link):
        self.page, self.errors, self.find = page, [], page.locator
        page.on("pageerror", lambda error: self.errors.append(error))
        page.goto(link)

    def shows(self, frame):
        expect(self.find("body")).to_have_attribute("data-frame", str(frame))
        return self.saved()

    def says(self, selector, text):
        expect(self.find(selector)).to_contain_text(text)
        expect(self.find(selector)).to_be_visible()

    def saved(self):
        """Waits until no edit is under way, other than a propagation."""
        self.page.evaluate("new Promise(requestAnimationFrame)")
        expect(self.find("#saved")).not_to_have_text("Saving…")
        return self

    def at(self, point):
        """Where a point of the frame lies in the window."""
        script = "async (point) => (await import('/page/camera.js')).toScreen(point)"
        (x, y), box = (
            self.page.evaluate(script, list(map(float, point))),
            self.find("#stage").bounding_box(),
        )
        return x + box["x"], y + box["y"]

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

    def propagate(self, direction, until):
        self.button(direction)
        self.shows(until)
        self.says("#saved", "All edits saved")
