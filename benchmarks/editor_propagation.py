"""Measures the speed, memory and flags of propagation in the editor, from decoding to the disk.

`memory` propagates through 200 and 2,000 generated frames, each in a process of its own.

`flags` propagates one click an animal through cases as benchmarks/clicks.py has them. An object is
right where its centroid is within the radius of its animal's centre. It leaves its animal where it
is not, and was right in the last frame that has that centre. That is caught if the object has a
flag from that frame on, or up to 3 frames beside.
"""

import argparse
import tempfile
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any, cast

import numpy as np

from benchmarks.clicks import Case, case, read_centres
from benchmarks.commands import python
from benchmarks.tank import HEIGHT, LOOP, masks_at, write_tank
from mmvis.editor.clicking import Click
from mmvis.editor.project import open_project
from mmvis.editor.propagation import Propagate
from mmvis.editor.rows import present
from mmvis.editor.session import EditorSession
from mmvis.editor.timeline import spans_of
from mmvis.editor.workspace import Workspace
from mmvis.formats.prompts import Point
from mmvis.masks import rle
from mmvis.prompts import DEFAULT_MODEL, load_model
from mmvis.prompts.protocol import Answer, Hint, Step
from mmvis.video.frames import Frame

OBJECTS = 4
SLACK = 3  # frames


class Still:
    """No model, which leaves the editor's own share: a mask is a square that stays at its click."""

    slow = False

    def encode(self, frame: Frame) -> Frame:
        return frame

    def segment(self, encoded: Frame, hints: Sequence[Hint]) -> list[Answer]:
        ys, xs = np.indices(encoded.shape[:2])
        return [
            Answer(np.maximum(abs(xs - x), abs(ys - y)) < 20, 1)
            for x, y in (h.on[0] for h in hints)
        ]

    def propagate(self, steps: Iterable[Step]) -> Generator[dict[int, Answer], None, None]:
        answers = dict[int, Answer]()
        for step in steps:
            answers |= {key: Answer(x, 1) for key, x in step.anchors.items() if x is not None}
            yield answers


@contextmanager
def editing(video: Path, model: str) -> Iterator[EditorSession]:
    with (
        tempfile.TemporaryDirectory(dir=".") as out,
        open_project(video, Path(out)) as project,
        closing(
            Workspace(project, lambda: Still() if model == "none" else load_model(model))
        ) as one,
    ):
        yield one.session(0)


def propagate(session: EditorSession, points: Sequence[Point], first: int, last: int) -> float:
    """Objects are numbered from 1. Returns the object-frames a second."""

    for point in points:
        session.change(Click(video=1, frame=first, object=None, category="animal", point=point))
    began = time.perf_counter()
    session.change(
        Propagate(video=1, frame=first, last=last, objects=list(range(1, len(points) + 1)))
    )
    while (progress := cast(Any, session.status()["propagation"]))["running"]:
        time.sleep(0.1)
    if progress["error"]:
        raise SystemExit(progress["error"])
    return len(points) * (last - first) / (time.perf_counter() - began)


def memory(video: Path, model: str, frames: int) -> str:
    boxes = [rle.bounding_box(boundaries, HEIGHT) for boundaries in masks_at(0)[:OBJECTS]]
    with editing(video, model) as session:
        speed = propagate(session, [(x + w / 2, y + h / 2) for x, y, w, h in boxes], 0, frames)
    report = f"{frames} frames of {OBJECTS} objects: {speed:.0f} object-frames/s"
    if model != "none":
        import torch

        report += f", at most {torch.cuda.max_memory_allocated() / 2**20:.0f} MiB on the GPU"
    return report


def flags(case: Case, model: str) -> str:
    truth = read_centres(case.folder / "truth.csv")
    first = max(sorted(truth), key=lambda frame: len(truth[frame]))
    with editing(case.folder / "video.mp4", model) as session:
        length, document = len(session.project.frames(1)), session.project.document(1)
        propagate(session, list(truth[first].values()), first, length - 1)
        tracks, spans = document.tracks(), spans_of(document, length)
    flagged = np.zeros((len(tracks) + 1, length), bool)
    for number, kind, start, stop in spans:
        flagged[number, start:stop] |= kind not in ("hand", "model", "absent", "checked")
    caught, marked = list[np.bool_](), list[np.bool_]()
    for number, animal in enumerate(truth[first], 1):
        right = {
            frame: present(row) and np.hypot(*row["centre"] - truth[frame][animal]) < case.radius
            for row in tracks[number]
            if animal in truth.get(frame := int(row["frame"]), {})
        }
        marked += [flagged[number, frame] for frame in right if right[frame]]
        for before, frame in pairwise(right):
            if right[before] and not right[frame]:
                caught.append(flagged[number, max(before - SLACK, 0) : frame + SLACK + 1].any())
    return (
        f"{case.folder.name}: {sum(caught)} of {len(caught)} departures are caught, and "
        f"{sum(marked)} of {len(marked)} right object-frames are flagged"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["memory", "flags"])
    parser.add_argument("cases", nargs="*", type=case, metavar="FOLDER:RADIUS")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="or none, which needs no GPU")
    args = parser.parse_args()
    if args.what == "flags":
        for one in args.cases:
            print(flags(one, args.model), flush=True)
        return
    with tempfile.TemporaryDirectory() as scratch:
        write_tank(Path(scratch), 2000 // LOOP + 1)
        for frames in (200, 2000):
            call = f"memory(Path({scratch!r}, 'tank.mp4'), {args.model!r}, {frames})"
            done = python("-c", f"from benchmarks.editor_propagation import *; print({call})")
            print(f"{done.output}, at most {done.peak_bytes >> 20} MiB in memory", flush=True)


if __name__ == "__main__":
    main()
