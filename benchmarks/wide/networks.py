"""Lists the jobs that run a network, on inputs that differ from those of `benchmarks.speed`.

A command's floor is importing torch to run one kernel, and then the network alone on each frame.
"""

from functools import cache, partial
from itertools import cycle, islice
from pathlib import Path

from benchmarks import tracking, workload
from benchmarks.commands import mmvis
from benchmarks.inputs import FEW, LEAST_SCORE
from benchmarks.school import School
from benchmarks.speed import Bench
from benchmarks.starting import time_bare_start
from benchmarks.wide.jobs import Job, Prepared
from mmvis import load_model
from mmvis.base.files import read_json, write_json
from mmvis.video.frames import peek_size, read_frame

_SHORT = 30  # frames, of each of the many videos
_BOXES = 5  # in a picture


def network_jobs(bench: Bench, segment_flags: list[str]) -> list[Job]:
    start = cache(lambda: time_bare_start(bench.compute.device.type)["s"])
    rate = cache(lambda: bench.network_alone()["frames/s"])

    def track(source: Path, frames: int) -> Prepared:
        flags = "--min-score", LEAST_SCORE, "--max-objects", FEW, "--no-overlay"
        command = "track", bench.seeded, source, *flags, "--out", source.with_name("tracks")
        return partial(mmvis, *command), lambda: start() + frames / rate()

    def resized(size: tuple[int, int], frames: int, folder: Path) -> Prepared:
        clip = tracking.recoded(bench.video, 2 * _SHORT, folder / "clip.mp4", "h264", size)
        return track(tracking.repeat(clip, frames, folder / "long.mp4"), frames)

    def short_videos(count: int, folder: Path) -> Prepared:
        (videos := folder / "videos").mkdir()
        clip = tracking.recoded(bench.video, _SHORT, folder / "clip.mp4", "h264", (1280, 720))
        for number in range(count):
            tracking.repeat(clip, _SHORT, videos / f"{number}.mp4")
        return track(videos, count * _SHORT)

    def frame_folder(count: int, folder: Path) -> Prepared:
        (frames := folder / "frames").mkdir()
        for number, frame in enumerate(islice(cycle(bench.frames["wide"]), count)):
            (frames / f"{number:06d}.jpg").hardlink_to(frame)
        return track(frames, count)

    def push(count: int, folder: Path) -> Prepared:
        paths = bench.frames["wide"][:_SHORT]
        images = [read_frame(path, peek_size(path) or (0, 0)) for path in paths]
        stream = load_model(bench.seeded, min_score=LEAST_SCORE, max_objects=FEW).stream()
        pushed = (stream.push(image).objects for image in islice(cycle(images), count))
        return partial(sum, map(len, pushed)), lambda: count / rate()

    def validate(count: int, folder: Path) -> Prepared:
        sources = list(bench.frames.values())
        split = workload.write_annotations(sources, count, folder / "valid.json")
        write_json(config := folder / "config.json", bench.config({"data.test": split}))
        command = "test", config, bench.seeded, "--out", folder / "results.json", "--eval", "segm"
        return partial(mmvis, *command), lambda: start() + count * workload.VIDEO_LENGTH / rate()

    def segment(count: int, folder: Path) -> Prepared:
        school = School(bench.frames["wide"][:count], _BOXES, folder / "images")
        labels = read_json(school.split(as_pictures=True)["ann_file"], dict)
        for record in labels["annotations"]:
            del record["segmentation"]
        write_json(boxes := folder / "boxes.json", labels)
        return partial(mmvis, "convert", boxes, folder / "out", "--segment", *segment_flags), start

    return [
        Job("`track`, portrait 720p", 1000, "frames", partial(resized, (720, 1280))),
        Job("`track`, 4K", 300, "frames", partial(resized, (3840, 2160))),
        Job(f"`track`, videos of {_SHORT} frames", 100, "videos", short_videos),
        Job("`track`, a folder of JPEG files", 500, "frames", frame_folder),
        Job("`Stream.push`", 300, "frames", push),
        Job("`test` or a validation, in three sizes, scored", 15, "videos", validate),
        Job(f"`convert --segment`, {_BOXES} boxes each", 20, "pictures", segment),
    ]
