"""From clicks in a few frames to tracks, which are compared with the centres in all other frames.

A case is FOLDER:RADIUS, or FOLDER:RADIUS:FRAME,FRAME,... to name the frames that are clicked on.
The folder has video.mp4, and truth.csv with the columns frame, track, x and y. A centre is found
if a tracked centroid lies within RADIUS pixels of it, one to one.
"""

import argparse
import csv
import shlex
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks.commands import mmvis

CLICKED = 10  # frames, evenly spread over those in which every animal has a centre

Centres = dict[int, dict[str, tuple[float, float]]]  # by frame and track


class Case(NamedTuple):
    folder: Path
    radius: float
    frames: list[int]


def case(text: str) -> Case:
    folder, radius, *frames = text.split(":")
    return Case(Path(folder), float(radius), [int(x) for part in frames for x in part.split(",")])


def read_centres(path: Path, prefix: str = "") -> Centres:
    centres: Centres = defaultdict(dict)
    with path.open(newline="", encoding="utf-8-sig") as file:
        for row in filter(lambda row: row[f"{prefix}x"], csv.DictReader(file)):
            place = float(row[f"{prefix}x"]), float(row[f"{prefix}y"])
            centres[int(row["frame"])][row["track"]] = place
    return dict(centres)


def write_centres(path: Path, centres: Centres, frames: Iterable[int]) -> Path:
    rows = [f"{at},{track},{x},{y}\n" for at in frames for track, (x, y) in centres[at].items()]
    path.write_text("".join(["frame,track,x,y\n", *rows]))
    return path


def matches(truth: Centres, tracked: Centres, radius: float) -> Iterator[tuple[int, str, str]]:
    """Yields the frame, the animal and the track of each centre that is found, in their order."""
    for frame in sorted(truth.keys() & tracked.keys()):
        (animals, true), (tracks, ours) = (
            zip(*rows[frame].items(), strict=True) for rows in (truth, tracked)
        )
        apart = np.linalg.norm(np.array(true)[:, None] - ours, axis=2).clip(max=radius)
        pairs = zip(*linear_sum_assignment(apart), strict=True)
        yield from ((frame, animals[i], tracks[j]) for i, j in pairs if apart[i, j] < radius)


def compare(truth: Centres, tracked: Centres, radius: float) -> tuple[float, float]:
    """The shares of the centres that are found, and that are found by their animal's own track."""
    pairs = Counter((animal, track) for _, animal, track in matches(truth, tracked, radius))
    names = [sorted({pair[side] for pair in pairs}) for side in (0, 1)]
    counts = np.array(
        [[pairs[animal, track] for track in names[1]] for animal in names[0]], ndmin=2
    )
    total = sum(map(len, truth.values()))
    return pairs.total() / total, counts[linear_sum_assignment(-counts)].sum() / total


def run(case: Case, args: argparse.Namespace) -> str:
    """A row of the table."""
    truth, video = read_centres(case.folder / "truth.csv"), case.folder / "video.mp4"
    animals = len({track for rows in truth.values() for track in rows})
    full = [frame for frame in sorted(truth) if len(truth[frame]) == animals]
    picks = np.linspace(0, len(full) - 1, CLICKED).round().astype(int)
    clicked = case.frames or sorted({full[at] for at in picks})
    (root := args.out / case.folder.name).mkdir(parents=True, exist_ok=True)
    clicks = write_centres(root / "clicks.csv", truth, clicked)
    others = write_centres(root / "others.csv", truth, sorted(truth.keys() - {*clicked}))

    labels, model = root / "labels", root / "model"
    tracks = root / ("online" if args.online else "counted")
    count = () if args.online else ("--count", animals)
    commands: dict[str, tuple[object, ...]] = {
        "convert": (clicks, labels, "--frames", video, "--classes", "animal", "--segment"),
        "finetune": (labels, "--work-dir", model, "--seed", args.seed),
        "track": (model / "latest.pth", video, "--out", tracks, *count),
    }
    seconds = []
    for name, arguments in commands.items():
        began = time.perf_counter()
        if name != "convert" or not labels.exists():  # The others go on where they stopped.
            mmvis(name, *arguments, *shlex.split(getattr(args, name)))
        seconds.append(f"{time.perf_counter() - began:.0f}")
    tracked = read_centres(tracks / "tracks.csv", "centroid_")
    found, right = compare(read_centres(others), tracked, case.radius)
    figures = f"{100 * found:.1f} | {100 * right:.1f} | {' + '.join(seconds)}"
    return f"| {case.folder.name} | {animals} | {len(clicked)} | {figures} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=case)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--online", action="store_true", help="track without --count")
    parser.add_argument("--at-once", type=int, default=1, help="cases that share the machine")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("work_dirs/clicks"),
        help="what is there already is used again",
    )
    for name in ("convert", "finetune", "track"):
        parser.add_argument(f"--{name}", default="", metavar="'FLAGS'", help="more for it")
    args = parser.parse_args()
    print("| Video | Animals | Frames clicked | Found (%) | Under its identity (%) | Seconds |")
    print("|---" * 6 + "|")
    with ThreadPoolExecutor(args.at_once) as pool:
        for row in pool.map(lambda case: run(case, args), args.cases):
            print(row, flush=True)


if __name__ == "__main__":
    main()
