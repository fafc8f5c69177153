"""Shows that eval, check, convert and split cost no more than in step with their masks or videos.

Each command runs as a process of its own, on a job and on one of ten times its size.
"""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import msgspec
import numpy as np

from benchmarks.commands import mmvis
from mmvis.masks import rle

Command = list[str | Path]

MOST_GROWTH = 15  # in time, for ten times the work
LONG_VIDEO_LIMITS = 30, 500  # seconds and megabytes, to score the large one
WIDTH, HEIGHT = 640, 480


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:5.1f} s ({self.cpu_seconds:4.1f} of CPU) {self.megabytes:4.0f} MB"


def box_mask(x: int, y: int, width: int, height: int) -> rle.Rle:
    tops = np.arange(x, x + width) * HEIGHT + y
    return rle.encode(np.column_stack([tops, tops + height]).ravel(), HEIGHT, WIDTH)


def write_long_video(root: Path, tracks: int, frames: int, seen: int) -> tuple[Path, Path]:
    """Annotations and results for one video, whose objects wander for `seen` frames each.

    The predictions are a little off, and one in five is given as two tracks.
    """
    rng = np.random.default_rng(0)

    def record(boxes: Any, start: int, **fields: object) -> msgspec.Raw:
        before, after = [None] * start, [None] * (frames - start - len(boxes))
        fields["segmentations"] = [*before, *(box_mask(*box) for box in boxes), *after]
        if "id" in fields:
            fields["bboxes"] = [*before, *boxes.tolist(), *after]
            fields["areas"] = [*before, *boxes[:, 2:].prod(1).tolist(), *after]
        return msgspec.Raw(msgspec.json.encode({"video_id": 1, "category_id": 1} | fields))

    truths, results = [], []
    for id_, start in enumerate(np.linspace(0, frames - seen, tracks).astype(int).tolist(), 1):
        corners = rng.integers(0, (WIDTH, HEIGHT)) + rng.integers(-2, 3, (seen, 2)).cumsum(0)
        corners = corners.clip(2, (WIDTH - 34, HEIGHT - 34))
        boxes = np.hstack([corners, np.tile(rng.integers(12, 30, 2), (seen, 1))])
        truths.append(record(boxes, start, id=id_, iscrowd=0))
        guesses, cut = boxes + rng.integers(-2, 3, boxes.shape), seen if id_ % 5 else seen // 2
        results.append(record(guesses[:cut], start, score=rng.random()))
        if cut < seen:
            results.append(record(guesses[cut:], start + cut, score=rng.random()))
    names = [f"arena/{frame:06d}.jpg" for frame in range(frames)]
    content = {
        "videos": [{"id": 1, "width": WIDTH, "height": HEIGHT, "file_names": names}],
        "categories": [{"id": 1, "name": "fly"}],
        "annotations": truths,
    }
    (root / "labels.json").write_bytes(msgspec.json.encode(content))
    (root / "results.json").write_bytes(msgspec.json.encode(results))
    return root / "labels.json", root / "results.json"


def write_frames(root: Path, frames: int) -> None:
    (folder := root / "frames/arena").mkdir(parents=True)
    content = cv2.imencode(".jpg", np.full((HEIGHT, WIDTH, 3), 90, np.uint8))[1].tobytes()
    for frame in range(frames):
        (folder / f"{frame:06d}.jpg").write_bytes(content)


def write_mots(labels: Path) -> Path:
    lines = [
        (frame, f"{frame} {track['id']} 1 {HEIGHT} {WIDTH} {mask['counts']}\n")
        for track in msgspec.json.decode(labels.read_bytes())["annotations"]
        for frame, mask in enumerate(track["segmentations"])
        if mask
    ]
    (path := labels.with_name("arena.txt")).write_text("".join(line for _, line in sorted(lines)))
    return path


def long_video(root: Path, times: int) -> dict[str, Command]:
    labels, results = write_long_video(root, 100 * times, 1000 * times, seen=50)
    write_frames(root, 1000 * times)
    sources: Command = [write_mots(labels), root / "converted", "--frames", root / "frames/arena"]
    return {
        "eval": ["eval", labels, results],
        "eval --identity": ["eval", labels, results, "--identity"],
        "check": ["check", labels],
        "convert from MOTS text": ["convert", *sources, "--classes", "fly"],
        "split": ["split", labels],
    }


def many_videos(root: Path, times: int) -> dict[str, Command]:
    rng, masks = np.random.default_rng(0), [box_mask(10, 10, 20, 20)] * 2
    videos, tracks = [], list[dict[str, object]]()
    for id_ in range(2000 * times):
        names = [f"{id_}/0.jpg", f"{id_}/1.jpg"]
        videos.append({"id": id_, "width": WIDTH, "height": HEIGHT, "file_names": names})
        for category in rng.integers(40, size=rng.integers(1, 4)).tolist():
            ids = {"id": len(tracks), "video_id": id_, "category_id": category}
            tracks.append(ids | {"segmentations": masks})
    categories = [{"id": id_, "name": str(id_)} for id_ in range(40)]
    content = {"videos": videos, "categories": categories, "annotations": tracks}
    (root / "labels.json").write_bytes(msgspec.json.encode(content))
    return {"split": ["split", root / "labels.json"]}


def crowded_video(root: Path, times: int) -> dict[str, Command]:
    files = write_long_video(root, 50 * times, 100, seen=100)
    return {"eval --identity": ["eval", *files, "--identity"]}


def measure(command: Command, cache: Path) -> Cost:
    os.environ["MMVIS_CACHE"] = str(cache)
    done = mmvis(*command)
    return Cost(done.seconds, done.cpu_seconds, done.peak_bytes / 1e6)


def costs_of(case: Callable[[Path, int], dict[str, Command]], times: int) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as scratch:
        (root := Path(scratch, "data")).mkdir()
        commands = case(root, times)
        return {name: measure(commands[name], Path(scratch, name)) for name in commands}


def main() -> None:
    misses = []
    for title, case in (
        ("100 tracks over 1,000 frames, each seen for 50, and ten times both", long_video),
        ("2,000 videos with 40 classes, and 20,000", many_videos),
        ("50 tracks in all of 100 frames, and 500", crowded_video),
    ):
        print(title, flush=True)
        small, large = costs_of(case, 1), costs_of(case, 10)
        for name, cost in large.items():
            growth = cost.seconds / small[name].seconds
            print(f"  {name:<23}{small[name]} | {cost} | {growth:4.1f}x", flush=True)
            seconds, megabytes = LONG_VIDEO_LIMITS
            heavy = cost.seconds > seconds or cost.megabytes > megabytes
            if growth > MOST_GROWTH or (heavy and case is long_video and "eval" in name):
                misses.append(f"{name} ({title})")
    if misses:
        raise SystemExit(f"Too costly: {'; '.join(misses)}")


if __name__ == "__main__":
    main()
