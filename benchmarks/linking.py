"""Links the same boxes with mmvis's tracker, ByteTrack and OC-SORT, and lets TrackEval judge.

The folder holds NAME.det and NAME.gt for each sequence, in MOTChallenge's text format. The peers
are Ultralytics', with their defaults: `pip install --no-deps ultralytics lap trackeval`.
Without a folder, this times an update for ever more objects.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import mmvis
from mmvis.tracking.boxes import iou

PEERS = {"ByteTrack": "bytetrack", "OC-SORT": "ocsort"}
NOISE_SEEDS = 5
Update = Callable[[mmvis.FrameDetections], Any]  # gives each box its track, or -1


class Sequence(NamedTuple):
    found: list[np.ndarray]
    truth: list[np.ndarray]
    rate: float


class Condition(NamedTuple):
    stride: int = 1
    timed: bool = True
    noisy: bool = False


CONDITIONS = {
    "plain": Condition(),
    "untimed": Condition(timed=False),
    "stride2": Condition(stride=2),
    "stride3": Condition(stride=3),
    "noisy": Condition(noisy=True),
}


def read(path: Path) -> list[np.ndarray]:
    """Returns each frame's rows of (id, x1, y1, x2, y2, score)."""
    rows = np.loadtxt(path, delimiter=",", usecols=range(7))
    rows[:, 4:6] += rows[:, 2:4]
    return [rows[rows[:, 0] == number + 1, 1:] for number in range(int(rows[:, 0].max()))]


def spoilt(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Drops a tenth of the boxes, shakes each edge by 4% of its side, and adds 5% of false ones."""
    rows, false = rows[rng.random(len(rows)) > 0.1], rows[rng.random(len(rows)) < 0.05]
    false[:, 1:5] += np.tile(rng.normal(0, 1.5, (len(false), 2)) * sides(false), 2)
    false[:, 5] = rng.uniform(0.1, 0.6, len(false))
    rows = np.concatenate([rows, false])
    rows[:, 1:5] += rng.normal(0, 0.04, (len(rows), 4)) * np.tile(sides(rows), 2)
    return rows


def sides(rows: np.ndarray) -> np.ndarray:
    return rows[:, 3:5] - rows[:, 1:3]


def frames_under(
    condition: Condition, found: list[np.ndarray], rate: float, seed: int
) -> Iterator[mmvis.FrameDetections]:
    rng = np.random.default_rng(seed)
    for number in range(0, len(found), condition.stride):
        rows = spoilt(found[number], rng) if condition.noisy else found[number]
        seconds = number / rate if condition.timed else None
        yield mmvis.FrameDetections.from_boxes(rows[:, 1:5], rows[:, 5], time=seconds)


def peer(name: str) -> Update:
    os.environ["YOLO_OFFLINE"] = "1"  # or it reports its use
    from ultralytics.engine.results import Boxes
    from ultralytics.trackers.track import TRACKER_MAP
    from ultralytics.utils import ROOT, YAML, IterableSimpleNamespace

    settings = YAML.load(ROOT / f"cfg/trackers/{name}.yaml")
    tracker = TRACKER_MAP[name](IterableSimpleNamespace(**settings))

    def update(frame: mmvis.FrameDetections) -> np.ndarray:
        rows = np.column_stack([frame.boxes, frame.scores, frame.labels])
        linked = tracker.update(Boxes(rows, (0, 0))).reshape(-1, 8)
        tracks = np.full(len(rows), -1)
        tracks[linked[:, 7].astype(int)] = linked[:, 4]
        return tracks

    return update


def judge(
    truth: list[np.ndarray], frames: list[mmvis.FrameDetections], answers: list[Any]
) -> dict[str, Any]:
    """Returns TrackEval's HOTA and identity figures for one sequence."""
    from trackeval.metrics import HOTA, Identity

    data: dict[str, Any] = {"num_timesteps": len(truth)}
    sides = {"gt": [x[:, 0] for x in truth], "tracker": [x[x >= 0] for x in answers]}
    for side, ids in sides.items():
        known = np.unique(np.concatenate(ids))
        data[f"{side}_ids"] = [known.searchsorted(x) for x in ids]
        data[f"num_{side}_ids"], data[f"num_{side}_dets"] = len(known), sum(map(len, ids))
    data["similarity_scores"] = [
        iou(true[:, 1:5], frame.boxes[tracks >= 0])
        for true, frame, tracks in zip(truth, frames, answers, strict=True)
    ]
    return HOTA().eval_sequence(data) | Identity({"PRINT_CONFIG": False}).eval_sequence(data)


def score_tracker(
    tracker: str, sequences: dict[str, Sequence], condition: Condition, seed: int
) -> list[float]:
    """Returns each sequence's HOTA, the HOTA and IDF1 of all, and the milliseconds for a frame."""
    from trackeval.metrics import HOTA, Identity

    scores, seconds, count = {}, 0.0, 0
    for name, (found, truth, rate) in sequences.items():
        frames = list(frames_under(condition, found, rate, seed))
        update = peer(PEERS[tracker]) if tracker in PEERS else mmvis.new_tracker().update
        began = time.process_time()
        answers = list(map(update, frames))
        seconds, count = seconds + time.process_time() - began, count + len(frames)
        scores[name] = judge(truth[:: condition.stride], frames, answers)
    figures = [x["HOTA"].mean() for x in (*scores.values(), HOTA().combine_sequences(scores))]
    figures.append(Identity({"PRINT_CONFIG": False}).combine_sequences(scores)["IDF1"])
    return [*(100 * x for x in figures), 1000 * seconds / count]


def compare(folder: Path, rates: dict[str, float], conditions: list[str], peers: bool) -> None:
    sequences = {
        name: Sequence(read(folder / f"{name}.det"), read(folder / f"{name}.gt"), rate)
        for name, rate in rates.items()
    }
    print(f"| Boxes | Tracker | {' | '.join(rates)} | All | IDF1 | ms a frame |")
    print("|---" * (len(rates) + 5) + "|")
    for name in conditions:
        seeds = range(NOISE_SEEDS if CONDITIONS[name].noisy else 1)  # Nothing else is random.
        for tracker in ["mmvis", *PEERS] if peers else ["mmvis"]:
            runs = [score_tracker(tracker, sequences, CONDITIONS[name], seed) for seed in seeds]
            *figures, milliseconds = np.mean(runs, 0)
            cells = " | ".join(f"{x:.1f}" for x in figures)
            print(f"| {name} | {tracker} | {cells} | {milliseconds:.2f} |", flush=True)


def swarm(count: int, length: int = 200) -> list[mmvis.FrameDetections]:
    """Generates animals that wander, equally crowded for any count. One box in twenty is missed."""
    rng, frames = np.random.default_rng(0), []
    places, speeds = rng.uniform(0, 100 * count**0.5, (count, 2)), rng.normal(0, 2, (count, 2))
    for _ in range(length):
        speeds = 0.9 * speeds + rng.normal(0, 1, speeds.shape)
        places += speeds
        boxes = np.hstack([places - 12, places + 12]) + rng.normal(0, 0.5, (count, 4))
        frames.append(mmvis.FrameDetections.from_boxes(boxes[rng.random(count) > 0.05]))
    return frames


def time_growth() -> None:
    print("| Objects | ms a frame |\n|---|---|")
    for count in (3, 14, 100, 140, 1000):
        frames, seconds = swarm(count), []
        for _ in range(3):
            tracker, began = mmvis.new_tracker(), time.process_time()
            for frame in frames:
                tracker.update(frame)
            seconds.append(time.process_time() - began)
        print(f"| {count} | {1000 * min(seconds) / len(frames):.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("sequences", nargs="*", metavar="NAME:RATE", help="as in 05:14")
    parser.add_argument("--conditions", nargs="+", choices=CONDITIONS, default=list(CONDITIONS))
    parser.add_argument("--no-peers", action="store_true")
    args = parser.parse_args()
    if args.folder:
        rates = {name: float(rate) for name, rate in (x.split(":") for x in args.sequences)}
        compare(args.folder, rates, args.conditions, not args.no_peers)
    else:
        time_growth()


if __name__ == "__main__":
    main()
