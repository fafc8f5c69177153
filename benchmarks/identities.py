"""How well `track --count` keeps identities, and how well it knows where it does not.

A case is FOLDER:RADIUS, as for `benchmarks.clicks`. The first pass runs once, and the second under
each seed, with the embedding and without. A *swap* is a change of an animal's track that lasts for
ten found frames. It is *listed* if one of the first twenty rows of joins.csv names either track
within five frames of it.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np

from benchmarks.clicks import Case, Centres, case, compare, matches, read_centres
from mmvis import cli
from mmvis.formats.store import open_stores
from mmvis.structures.video_info import Join
from mmvis.structures.video_tracks import CENTROID
from mmvis.tracking.second_pass import SecondPass
from mmvis.video.files import VideoFile

LASTING, ROWS, NEAR = 10, 20, 5


def swaps_listed(
    truth: Centres, tracked: Centres, radius: float, joins: Sequence[Join]
) -> Iterator[bool]:
    """Tells for each swap whether it is listed."""
    paths = defaultdict[str, list[tuple[int, int]]](list)
    for frame, animal, track in matches(truth, tracked, radius):
        paths[animal].append((frame, int(track)))
    for path in paths.values():
        runs = [list(run) for _, run in groupby(path, lambda pair: pair[1])]
        for before, after in pairwise(run for run in runs if len(run) >= LASTING):
            (last, old), (first, new) = before[-1], after[0]
            if old != new:
                near = (x for x in joins[:ROWS] if last - NEAR <= x.frame <= first + NEAR)
                yield any({x.track, x.other_track} & {old, new} for x in near)


def rows(case: Case, args: argparse.Namespace) -> Iterator[str]:
    """Yields the table's rows for one video."""
    truth, video = read_centres(case.folder / "truth.csv"), case.folder / "video.mp4"
    count = len({track for rows in truth.values() for track in rows})
    out = args.out / case.folder.name
    command = "track", args.checkpoint, video, "--out", out, "--count", count, "--no-overlay"
    if status := cli.main([*map(str, command)]):
        raise SystemExit(status)
    (store,) = open_stores(out)
    detections = store.read_parts(store.parts())
    columns = [detections.columns[name].tolist() for name in ("frame", *CENTROID)]
    for with_appearance in (True, False):
        figures, listed = [], list[bool]()
        for seed in args.seeds:
            second_pass = SecondPass({None: count}, with_appearance, seed=seed)
            result = second_pass(detections, VideoFile(video).frames, lambda: None)
            tracked: Centres = defaultdict(dict)
            for track, frame, x, y in zip(result.tracks.tolist(), *columns, strict=True):
                if track:
                    tracked[frame][str(track)] = x, y
            found, right = compare(truth, tracked, case.radius)
            figures.append((found, right / found, result.accuracy or 0))
            listed += swaps_listed(truth, tracked, case.radius, result.joins)
        means = " | ".join(f"{x:.1f}" for x in 100 * np.mean(figures, 0))
        each = ", ".join(f"{100 * x[1]:.1f}" for x in figures)
        by = "both" if with_appearance else "motion alone"
        yield f"| {case.folder.name} | {by} | {means} | {each} | {sum(listed)} of {len(listed)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("cases", nargs="+", type=case)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    parser.add_argument("--out", type=Path, default=Path("work_dirs/identities"))
    args = parser.parse_args()
    print("| Video | By | Found (%) | Right (% of found) | Estimate | Each seed | Swaps listed |")
    print("|---" * 7 + "|")
    for one in args.cases:
        for row in rows(one, args):
            print(row, flush=True)


if __name__ == "__main__":
    main()
