"""Counts the identity switches of `track` on labelled videos, without and with `--count`.

Each video's count is the number of its labelled objects.
"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

from mmvis import cli
from mmvis.base.logs import quiet
from mmvis.evaluation import evaluate
from mmvis.labels.dataset import open_dataset


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to track.")
    parser.add_argument("checkpoint")
    parser.add_argument("annotations", type=Path, help="a YouTube-VIS file")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/switches"))
    args, flags = parser.parse_known_args()
    dataset, folders = open_dataset(str(args.annotations), ""), defaultdict[int, list[Path]](list)
    for video in dataset.annotations.videos:
        if count := sum(not track.crowd for track in video.tracks):
            folders[count].append(dataset.footage(video).path)
    flags += ["--no-overlay"]

    print("| Linked | Switches | Mean IDF1 of a video |\n|---|---|---|")
    for name in ("online", "counted"):
        totals = Counter[str]()
        for count, sources in folders.items():
            out, more = args.out / f"{name}_{count}", ["--count", count] * (name == "counted")
            command = "track", args.checkpoint, *sources, "--out", out, *more, *flags
            if status := cli.main([*map(str, command)]):  # One process, since the videos are short.
                raise SystemExit(status)
            with quiet():
                scores = evaluate(args.annotations, out, identity=True)
            for figures in scores.identity_per_video.values():
                totals.update(figures | {"videos": 1})
        print(f"| {name} | {totals['switches']} | {100 * totals['IDF1'] / totals['videos']:.1f} |")


if __name__ == "__main__":
    main()
