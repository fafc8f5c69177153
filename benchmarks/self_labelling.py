"""From raw footage to tracks by `finetune --count`, scored against the animals' true centres.

A case is FOLDER:RADIUS, as for `benchmarks.clicks`. A frame is *short* if it has fewer rows than
there are animals. Under seed 0 this is what `mmvis track --learn` does.
"""

import argparse
import shlex
from collections.abc import Iterable
from pathlib import Path

import numpy as np

import mmvis
from benchmarks import commands
from benchmarks.clicks import Case, case, compare, read_centres


def scores(case: Case, tracks: Path) -> tuple[float, float, float]:
    """Returns the percentages of the centres that are found and right, and of the short frames."""
    truth = read_centres(case.folder / "truth.csv")
    tracked = read_centres(tracks / "tracks.csv", "centroid_")
    (video,) = mmvis.load_tracks(tracks).values()
    assert video.frames is not None
    count = animals_of(case)
    full = sum(len(rows) == count for rows in tracked.values())
    found, right = compare(truth, tracked, case.radius)
    return 100 * found, 100 * right, 100 - 100 * full / len(video.frames)


def animals_of(case: Case) -> int:
    return len(set().union(*read_centres(case.folder / "truth.csv").values()))


def run(case: Case, seed: int, args: argparse.Namespace) -> tuple[float, ...]:
    """Returns the scores of one seed, and the seconds of both commands."""
    root, video = args.out / case.folder.name / f"seed{seed}", case.folder / "video.mp4"
    count, model, tracks = ("--count", animals_of(case)), root / "model", root / "tracks"
    flags = "--work-dir", model, "--seed", seed, *shlex.split(args.finetune)
    training = commands.mmvis("finetune", video, *count, *flags)
    tracking = commands.mmvis("track", model / "latest.pth", video, *count, "--out", tracks)
    return *scores(case, tracks), training.seconds, tracking.seconds


def print_row(case: Case, seed: object, figures: Iterable[float]) -> None:
    print("|", case.folder.name, "|", seed, "|", *(f"{x:.1f} |" for x in figures), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=case)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--finetune", default="", metavar="'FLAGS'", help="more for it")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("work_dirs/self_labelling"),
        help="what is there already is used again",
    )
    args = parser.parse_args()
    print("| Video | Seed | Found (%) | Right (%) | Short (%) | finetune (s) | track (s) |")
    print("|---" * 7 + "|")
    for one in args.cases:
        rows = []
        for seed in args.seeds:
            rows.append(run(one, seed, args))
            print_row(one, seed, rows[-1])
        print_row(one, "mean", np.mean(rows, 0))


if __name__ == "__main__":
    main()
