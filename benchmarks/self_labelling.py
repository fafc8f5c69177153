"""From raw footage to tracks by `finetune --count`, scored against the animals' true centres.

A case is FOLDER:RADIUS, as for `benchmarks.clicks`. A frame is *short* if it has fewer rows than
there are animals. Under seed 0 this is what `mmvis track --learn` does.
"""

import argparse
import shlex
from collections.abc import Iterable, Sequence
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


def learn_and_track(
    case: Case, seed: int, out: Path, more: Sequence[str] = ()
) -> tuple[Path, float, float]:
    """Returns the folder of tracks, and the seconds of both commands. `more` is for the first."""
    root, video = out / case.folder.name / f"seed{seed}", case.folder / "video.mp4"
    count, model, tracks = ("--count", animals_of(case)), root / "model", root / "tracks"
    training = commands.mmvis("finetune", video, *count, "--work-dir", model, "--seed", seed, *more)
    tracking = commands.mmvis("track", model / "latest.pth", video, *count, "--out", tracks)
    return tracks, training.seconds, tracking.seconds


def print_row(case: Case, seed: object, figures: Iterable[float]) -> None:
    print("|", case.folder.name, "|", seed, "|", *(f"{x:.1f} |" for x in figures), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=case)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    parser.add_argument("--finetune", default="", metavar="'FLAGS'", help="more for it")
    about = "what is there already is used again"
    parser.add_argument("--out", type=Path, default=Path("work_dirs/self_labelling"), help=about)
    args = parser.parse_args()
    print("| Video | Seed | Found (%) | Right (%) | Short (%) | finetune (s) | track (s) |")
    print("|---" * 7 + "|")
    for one in args.cases:
        rows = []
        for seed in args.seeds:
            tracks, *seconds = learn_and_track(one, seed, args.out, shlex.split(args.finetune))
            rows.append([*scores(one, tracks), *seconds])
            print_row(one, seed, rows[-1])
        print_row(one, "mean", np.mean(rows, 0))


if __name__ == "__main__":
    main()
