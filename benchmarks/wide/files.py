"""Lists the jobs that need no GPU: those on labels, results, folders of tracks and runs.

A floor is parsing each input file and encoding each output picture, with a plain library and on
every core. A command's floor also starts Python and imports NumPy.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import cycle, islice
from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any
from unittest.mock import patch
from xml.etree import ElementTree

import cv2
import msgspec
import numpy as np
import pyarrow.parquet as pq
from PIL import Image
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import mmvis as api
from benchmarks import linking, measuring, scoring, tracking, workload
from benchmarks.commands import mmvis, python
from benchmarks.speed import Bench
from benchmarks.wide.jobs import Job, Prepared, seconds
from mmvis.base.files import write_json
from mmvis.base.processes import NO_PROCESSES
from mmvis.config import DEFAULT_CONFIG
from mmvis.distributed.ranks import usable_cores
from mmvis.drawing.overlay import Style
from mmvis.formats.record import Record, write_record
from mmvis.formats.store import open_stores
from mmvis.pipelines.exports import Exports
from mmvis.pipelines.tables import write_tables

_ANIMALS, _MINUTE = 8, 60 * measuring.RATE
_PARSERS: dict[str, Callable[[Path], object]] = {
    ".json": lambda path: msgspec.json.decode(path.read_bytes(), type=msgspec.Raw),
    ".jsonl": lambda path: msgspec.json.Decoder().decode_lines(path.read_bytes()),
    ".parquet": lambda path: pq.ParquetFile(path).read(),
    ".png": lambda path: Image.open(path).load(),
    ".txt": lambda path: path.read_bytes().split(),
    ".xml": ElementTree.parse,
}


def file_jobs(bench: Bench) -> list[Job]:
    def labels(videos: int, folder: Path) -> Path:
        """Writes a data set in three shapes of frame. Each video has a folder of its own."""
        sources = []
        for number, frames in enumerate(islice(cycle(bench.frames.values()), videos)):
            (own := folder / "frames" / str(number)).mkdir(parents=True)
            sources.append([own / f"{x:05d}.jpg" for x in range(workload.VIDEO_LENGTH)])
            for path, frame in zip(sources[-1], cycle(frames[number % len(frames) :])):
                path.hardlink_to(frame)
        return workload.write_annotations(sources, videos, folder / "labels.json")["ann_file"]

    def check(videos: int, folder: Path) -> Prepared:
        work, floor = _command([path := labels(videos, folder)], folder / "out", "check", path)
        # It must find damage anywhere in a frame. This is the least decoding that reads all data.
        decode = partial(cv2.imread, flags=cv2.IMREAD_REDUCED_GRAYSCALE_8)
        return work, lambda: floor() + _on_all_cores(decode, [*folder.glob("frames/*/*")])

    def split(videos: int, folder: Path) -> Prepared:
        return _command([path := labels(videos, folder)], folder / "out", "split", path)

    def convert_to(kind: str, videos: int, folder: Path) -> Prepared:
        path, out = labels(videos, folder), folder / "out"
        return _command([path], out, "convert", path, out, "--to", kind)

    def convert_from(kind: str, videos: int, folder: Path) -> Prepared:
        mmvis("convert", labels(videos, folder), source := folder / kind, "--to", kind)
        rmtree(folder / "frames")
        return _command([source], folder / "out", "convert", source, folder / "out")

    @cache
    def results(videos: int) -> tuple[Path, Path]:
        return scoring.write_case(Path(mkdtemp(dir=bench.root)), 1, videos, 3, 36, (854, 480))

    def score(flags: Sequence[str], videos: int, folder: Path) -> Prepared:
        return _command(results(videos), folder, "eval", *results(videos), *flags)

    def evaluate(videos: int, folder: Path) -> Prepared:
        files = results(videos)
        return partial(api.evaluate, *files, mistakes=True), partial(_floor, files, folder)

    @cache
    def tracks(frames: int, videos: int = 1) -> Path:
        """Writes a folder of tracks, whose videos share one file of footage."""
        folder, size = Path(mkdtemp(dir=bench.root)), (measuring.SIDE, measuring.SIDE)
        clip = tracking.recoded(bench.video, 30, folder / "clip.mp4", "h264", size)
        (folder / "footage").mkdir()
        footage = tracking.repeat(clip, min(frames, _MINUTE), folder / "footage/0.mp4")
        for number in range(1, videos + 1):
            measuring.write_video(folder, number, frames, _ANIMALS)
        for store in open_stores(folder):
            store.info.move_to(footage)
            store.save_info()
        write_record(folder, Record())
        write_json(folder / "zones.json", measuring.ZONES)
        return folder

    def measure(frames: int, videos: int, out: Path) -> Prepared:
        folder = tracks(frames, videos)
        return _command([folder / "store"], out, "measure", folder, "--bin", 20, "--out", out)

    def poses(frames: int, out: Path) -> Prepared:
        folder = tracks(frames)
        return _command([folder / "store"], out, "convert", folder, out, "--to", "deeplabcut")

    def show(frames: int, out: Path) -> Prepared:
        work = partial(mmvis, "show", folder := tracks(frames), "--out", out)
        return work, lambda: _start() + frames / tracking.floor(folder / "footage", True)

    def on_tracks(work: Callable[[Path], object], frames: int, _: Path) -> Prepared:
        folder = tracks(frames)
        return partial(work, folder), partial(_floor, [folder / "store"], folder / "masks")

    sized: list[tuple[str, int, str, Callable[[int, Path], Prepared]]] = [
        ("`check`", 10, "videos", check),
        ("`split`", 50, "videos", split),
        *(
            (f"`convert` {way} {kind}", 3, "videos", partial(prepare, kind))
            for kind in ("coco", "cvat", "mots", "png")
            for way, prepare in (("to", convert_to), ("from", convert_from))
        ),
        ("`eval`", 50, "videos", partial(score, [])),
        ("`eval --identity`", 50, "videos", partial(score, ["--identity"])),
        ("`evaluate`, with mistakes", 50, "videos", evaluate),
        ("`compare`", 12, "runs", _compare),
        ("`show`", 60, "frames", show),
        ("`measure`, with plots, videos of a minute", 2, "videos", partial(measure, _MINUTE)),
        ("`measure`, with plots, one video", 6000, "frames", lambda n, x: measure(n, 1, x)),
        ("`convert` to deeplabcut", 6000, "frames", poses),
        ("`mmvis.measure`", 6000, "frames", partial(on_tracks, api.measure)),
        ("`load_tracks`, with every mask", 6000, "frames", partial(on_tracks, _load)),
        ("Re-export of the tables and results", 6000, "frames", partial(on_tracks, _tables)),
        ("Re-export as MOTS", 1000, "frames", partial(on_tracks, partial(_export, "mots"))),
        ("Re-export as PNG", 50, "frames", partial(on_tracks, partial(_export, "png"))),
        (f"`new_tracker`, {_ANIMALS} objects", 1000, "frames", _link),
        (f"`columns`, {_ANIMALS} objects", 1000, "frames", _columns),
    ]
    return [Job(*fields) for fields in sized]


def print_starts(bench: Bench, words: Sequence[str]) -> None:
    """Prints the seconds of each job that has no size, if its title has one of the words.

    `compile` and an export to ONNX are left out. Each takes a minute or more, in NVRTC or in torch.
    """
    submit, out = ("submit", "--site", "slurm", "--dry-run", "--track"), ("--out", bench.root / "x")
    starts: dict[str, Callable[[], float]] = {
        "Python with NumPy": _start,
        "Python with torch": lambda: python("-c", "import torch").seconds,
        "`--help`": lambda: mmvis("--help").seconds,
        "`models`": lambda: mmvis("models").seconds,
        "`doctor`": lambda: mmvis("doctor").seconds,
        "`submit --dry-run`": lambda: mmvis(*submit, bench.seeded, bench.video, *out).seconds,
        "`fetch`": lambda: mmvis("fetch", DEFAULT_CONFIG, "--load-from", bench.seeded).seconds,
        "`inspect`": lambda: mmvis("inspect", bench.seeded).seconds,
        "`export` of weights": lambda: (
            mmvis("export", bench.seeded, bench.root / "x.safetensors").seconds
        ),
        "`load_config`": partial(seconds, partial(api.load_config, DEFAULT_CONFIG)),
    }
    print("\n| Job without a size | Seconds |\n|---|---|")
    for title, start in starts.items():
        if any(word in title for word in words):
            print(f"| {title} | {start():.3f} |", flush=True)


def _command(inputs: Iterable[Path], out: Path, *arguments: object) -> Prepared:
    def run() -> None:
        # With an empty cache, no command finds its labels parsed already.
        with TemporaryDirectory() as empty, patch.dict(os.environ, MMVIS_CACHE=empty):
            mmvis(*arguments)

    return run, lambda: _start() + _floor(inputs, out)


def _start() -> float:
    return python("-c", "import numpy").seconds


def _floor(inputs: Iterable[Path], out: Path) -> float:
    """Returns the seconds to parse these files and folders, and to encode the PNGs in `out`."""
    files = [x for path in inputs for x in (path, *path.rglob("*")) if x.suffix in _PARSERS]
    pictures = sorted(out.rglob("*.png"))
    sample = [
        np.atleast_3d(np.array(Image.open(x)))[..., :3].copy()
        for x in pictures[:: len(pictures) // 16 + 1]
    ]
    encoded = _on_all_cores(partial(cv2.imencode, ".png"), sample)
    parsed = _on_all_cores(lambda path: _PARSERS[path.suffix](path), files)
    return parsed + encoded * len(pictures) / max(len(sample), 1)


def _on_all_cores(work: Callable[[Any], object], items: Sequence[object]) -> float:
    with ThreadPoolExecutor(len(usable_cores())) as pool:
        return seconds(lambda: deque(pool.map(work, items), 0))


def _load(folder: Path) -> None:
    for video in api.load_tracks(folder).values():
        video.mask_texts(video.table.index.to_numpy())


def _tables(folder: Path) -> None:
    write_tables(folder, with_results=True)


def _export(kind: str, folder: Path) -> None:
    """Does what `mmvis track --save` does with a tracked video, once the model has loaded."""
    (store,) = open_stores(folder)
    footage = api.load_tracks(folder).footage(store.info.title)
    Exports([kind], Style()).write(store, footage, NO_PROCESSES, lambda: False)


def _compare(runs: int, folder: Path) -> Prepared:
    """Writes a sweep with three seeds for each rate. A run logs 1,200 times in 12 epochs."""
    for run, losses in enumerate(np.random.default_rng(0).random((runs, 1200)).tolist()):
        config = api.load_config(DEFAULT_CONFIG, {"seed": run % 3, "optimizer.lr": 1 + run // 3})
        write_json(path := folder / f"runs/{run}/run.json", {"config": config})
        records: list[dict[str, Any]] = []
        for step, loss in enumerate(losses, 1):
            place = {"epoch": (step + 99) // 100, "step": 50 * step}
            terms = dict.fromkeys(("loss", "loss_cls", "loss_mask", "lr", "time"), loss)
            records.append({"mode": "train"} | place | terms)
            if step % 100 == 0:
                records.append({"mode": "val", "AP": loss, "HOTA": loss} | place)
        path.with_name("metrics.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(records))
    source, out = folder / "runs", folder / "out"
    return _command([source], out, "compare", source, "--out", out)


def _link(count: int, _: Path) -> Prepared:
    """Links boxes. The floor matches each frame's boxes to the last frame's, by their distance."""
    frames, tracker = linking.swarm(_ANIMALS, count), api.new_tracker()
    boxes = [frame.boxes for frame in frames]
    matches = map(linear_sum_assignment, map(cdist, boxes, boxes[1:]))
    return partial(list, map(tracker.update, frames)), partial(seconds, partial(list, matches))


def _columns(count: int, folder: Path) -> Prepared:
    """Tabulates frames with masks. The floor turns a table of the same size into lists."""
    measuring.write_video(folder, 1, count, _ANIMALS)
    video, image = open_stores(folder)[0].read(), np.zeros((1, 1, 3), np.uint8)
    frames = [
        api.TrackedFrame(number, None, image, found, ["fish"], found.labels.tolist())
        for number, found in enumerate(video.detections(np.arange(count)))
    ]
    floor = partial(seconds, lambda: [column.tolist() for column in video.columns.values()])
    return partial(api.columns, frames), floor
