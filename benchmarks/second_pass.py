"""The cost of the second pass of `track --count`, and how it grows with the frames and the animals.

Generated animals of slightly different builds wander at one density, and cover each other. Their
true masks, of which one in fifty is missed, stand for a network's.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np

import mmvis
from benchmarks.growth import MOST_GROWTH
from mmvis.formats.store import VideoStore
from mmvis.masks import rle
from mmvis.structures.detections import FrameDetections
from mmvis.structures.video_info import VideoInfo
from mmvis.structures.video_tracks import VideoTracks
from mmvis.tracking.second_pass import SecondPass
from mmvis.video.files import VideoFile
from mmvis.video.frames import Frame

PAIRS = ((14, 300), (140, 300)), ((10, 1000), (10, 10_000))  # of (animals, frames)
ROOM, RATE = 160, 25  # the side of one animal's share of the floor; frames a second
_OUTLINE = np.array([20, 14 + 6j, 0 + 6j, -22 + 1j, -22 - 1j, 0 - 6j, 14 - 6j])


def scenes(animals: int, frames: int, side: int) -> Iterator[tuple[Frame, FrameDetections]]:
    """Yields each frame, and its objects."""
    rng = np.random.default_rng(0)
    builds, shades = rng.normal(1, 0.05, animals), rng.normal(90, 8, (animals, 3))
    places, speeds = rng.uniform(30, side - 30, (animals, 2)), rng.normal(0, 2, (animals, 2))
    for _ in range(frames):
        speeds = 0.95 * speeds + rng.normal(0, 0.6, speeds.shape)
        speeds[abs(places + speeds - side / 2) > side / 2 - 30] *= -1
        places += speeds
        image, ids = np.full((side, side, 3), 200, np.uint8), np.zeros((side, side), np.uint8)
        for animal, (place, speed) in enumerate(zip(places, speeds @ [1, 1j], strict=True)):
            body = (_OUTLINE * builds[animal] * speed / abs(speed)).view(float).reshape(-1, 2)
            points = [np.rint(body + place).astype(np.int32)]
            cv2.fillPoly(image, points, shades[animal].tolist())
            cv2.fillPoly(ids, points, (animal + 1,))
        masks = [mask for mask in rle.from_ids(ids).values() if rng.random() > 0.02]
        boxes = np.array([rle.bounding_box(x, side) for x in masks], np.float32).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        texts = [rle.encode(mask, side, side) for mask in masks]
        yield image, FrameDetections.from_boxes(boxes, [0.9] * len(masks))._replace(masks=texts)


def write_first_pass(folder: Path, animals: int, frames: int) -> VideoStore:
    """Writes video.mp4 and its store, as the first pass would."""
    side, tracker, linked = round(ROOM * animals**0.5 / 16) * 16, mmvis.new_tracker(), []
    with av.open(folder / "video.mp4", "w") as file:
        stream = file.add_stream("h264", RATE, {"preset": "ultrafast"})
        stream.codec_context.width = stream.codec_context.height = side
        for image, found in scenes(animals, frames, side):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
            tracks = np.asarray(tracker.update(found)) + 1
            linked.append(found._replace(tracks=tracks).select(tracks > 0))
        file.mux(stream.encode(None))
    store = VideoStore(folder, VideoInfo("video", classes=["animal"], size=(side, side)))
    times = (np.arange(frames) / RATE).tolist()
    store.append(VideoTracks.from_detections(store.info, range(frames), times, linked))
    return store


def timed(store: VideoStore, count: int, video: Path) -> tuple[float, float]:
    """Returns the seconds of a second pass, and the most for which it could not be stopped."""
    second_pass = SecondPass({None: count})
    clock = [time.perf_counter()]
    detections, frames = store.read_parts(store.parts()), VideoFile(video).frames
    second_pass(detections, frames, lambda: clock.append(time.perf_counter()))
    clock.append(time.perf_counter())
    return clock[-1] - clock[0], np.diff(clock).max()


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    growths = []

    def run(animals: int, frames: int) -> tuple[float, float]:
        with tempfile.TemporaryDirectory() as name:
            store = write_first_pass(Path(name), animals, frames)
            return timed(store, animals, Path(name, "video.mp4"))

    run(2, 20)  # It loads the libraries.
    print("| Animals | Frames | Seconds | Longest wait for a stop (s) |\n|---|---|---|---|")
    for pair in PAIRS:
        totals = []
        for animals, frames in pair:
            seconds, wait = run(animals, frames)
            print(f"| {animals} | {frames} | {seconds:.1f} | {wait:.2f} |", flush=True)
            totals.append(seconds)
        growths.append(totals[1] / totals[0])
    if max(growths) > MOST_GROWTH:
        sys.exit(f"Ten times the job took {max(growths):.0f} times as long.")


if __name__ == "__main__":
    main()
