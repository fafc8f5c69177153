"""How long the user of `mmvis label` waits, in an hour of 720p video with 20 tracks.

Each time runs from the command, key or click until Chromium has drawn the result.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, expect, sync_playwright

from benchmarks.tank import LOOP, RATE, write_tank

LOOPS = 3600 * RATE // LOOP
PATIENCE = 300_000  # ms

# Measures in the page: from the next key or click until `isDone(state, earlier state)` is drawn.
_STOPWATCH = """async () => {
    const { state } = await import("/page/state.js"), isDone = %s;
    globalThis.lap = new Promise((resolve) => {
        const stop = new AbortController();
        const begin = async (event) => {
            stop.abort();
            const earlier = { ...state };
            do await new Promise(requestAnimationFrame); while (!isDone(state, earlier));
            setTimeout(() => resolve(performance.now() - event.timeStamp));
        };
        for (const kind of ["keydown", "pointerup"]) {
            addEventListener(kind, begin, { capture: true, signal: stop.signal });
        }
    });
}"""
# Playwright's own waiting looks only twice a second.
_UNTIL = "async () => { while (!(%s)) await new Promise(requestAnimationFrame); }"
_SHOWN = "(now, earlier) => now.shown !== earlier.shown"
_ALL_SHOWN = "(now, earlier) => now.overview !== earlier.overview"


def processor_time(pid: int) -> float:
    """Other programs on the machine change this less than they do the wait."""
    if sys.platform != "linux":
        raise SystemExit("Only Linux has /proc, from which this reads the times.")
    user, system = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


@contextmanager
def opened(page: Page, title: str, tracks: Path, model: str) -> Iterator[None]:
    began = time.perf_counter()
    command = [sys.executable, "-m", "mmvis", "label", str(tracks), "--no-browser", "--port", "0"]
    with subprocess.Popen([*command, "--model", model], stdout=subprocess.PIPE, text=True) as run:
        try:
            page.goto(next(line.strip() for line in run.stdout or () if "http://" in line))
            page.evaluate(_UNTIL % "document.body.dataset.frame")
            picture = time.perf_counter() - began
            page.evaluate(_UNTIL % "document.querySelector('#count').textContent === '20 objects'")
            whole = time.perf_counter() - began
            print(
                f"{title}: the frame after {picture:.1f} s, and the timeline after {whole:.1f} s, "
                f"for which the server worked {processor_time(run.pid):.1f} s"
            )
            yield
        finally:
            run.send_signal(signal.SIGINT)


def lap(page: Page, act: Callable[[], object], until: str = _SHOWN) -> float:
    page.wait_for_timeout(150)  # as between a user's key strokes
    page.evaluate(_STOPWATCH % until)
    act()
    return float(page.evaluate("globalThis.lap"))


def report(title: str, times: list[float]) -> None:
    print(
        f"{title}: median {np.median(times):.0f} ms, longest {max(times):.0f} ms, of {len(times)}"
    )


def seek(page: Page, frame: int) -> float:
    page.locator("#frame").fill(str(frame))
    return lap(page, partial(page.keyboard.press, "Enter"))


def middle_of(page: Page, track: int) -> list[float]:
    """In the window."""
    script = """async (track) => {
        const [x1, y1, x2, y2] = (await import("/page/state.js")).maskOf(track).box;
        const [x, y] = (await import("/page/camera.js")).toScreen([(x1 + x2) / 2, (y1 + y2) / 2]);
        const { left, top } = document.querySelector("#stage").getBoundingClientRect();
        return [x + left, y + top];
    }"""
    return list(page.evaluate(script, track))


def work(page: Page, clicks: bool) -> None:
    press, tracks = page.keyboard.press, page.locator("#objects li")
    expect(page.locator("#model")).not_to_have_text("Loading the model")
    frames = np.random.default_rng(0).integers(1000, LOOPS * LOOP - 1000, 20).tolist()
    report("Far seek", [seek(page, frame) for frame in frames])
    for title, key in (("Step on", "ArrowRight"), ("Step back", "ArrowLeft")):
        report(title, [lap(page, partial(press, key)) for _ in range(40)])
    seek(page, LOOPS * LOOP // 2)
    tracks.nth(0).click()
    press("s")
    report("Swap for half an hour, with the timeline", [lap(page, tracks.nth(1).click, _ALL_SHOWN)])
    if clicks:
        press("c")
        expect(page.locator("#model")).to_have_text("Ready")
        times = []
        for track in range(1, 11):
            tracks.nth(track - 1).click()
            times.append(lap(page, partial(page.mouse.click, *middle_of(page, track))))
            expect(page.locator("#saved")).to_have_text("All edits saved")
        report("Click on a prepared frame", times)


def main() -> None:
    from mmvis.prompts import DEFAULT_MODEL

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, nargs="?", default=Path("work_dirs/editor"))
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--no-clicks", action="store_true", help="leave the model idle")
    args = parser.parse_args()
    if not args.out.exists():
        write_tank(args.out, LOOPS)
    shutil.rmtree(args.out / "tracks.edits", ignore_errors=True)
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        with opened(page, "First opening", args.out / "tracks", args.model):
            pass
        with opened(page, "Opening again", args.out / "tracks", args.model):
            work(page, not args.no_clicks)


if __name__ == "__main__":
    main()
