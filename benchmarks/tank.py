"""Generated fish in a tank: a video of any length that repeats itself, and its true tracks."""

from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from mmvis.formats.record import Record, write_record
from mmvis.formats.store import STORE, VideoStore
from mmvis.masks import rle
from mmvis.pipelines.tables import write_tables
from mmvis.structures.detections import FrameDetections
from mmvis.structures.video_info import VideoInfo
from mmvis.structures.video_tracks import VideoTracks
from mmvis.video.files import VideoFile
from mmvis.video.fingerprints import fingerprint
from mmvis.video.frames import Frame

WIDTH, HEIGHT, RATE = 1280, 720, 25
LOOP = 250  # frames, with one key frame, as x264 spaces them unasked
FISH = 20
_LOOPS_A_PART = 7  # about as many rows as `mmvis track` gives a part on a GPU

_OUTLINE = np.array([30, 24 + 6j, 10 + 9j, -8 + 6j, -22 + 2j, -33 + 9j, -30])
_OUTLINE = np.concatenate([_OUTLINE, _OUTLINE[-2:0:-1].conj()])


def masks_at(frame: int) -> list[rle.Boundaries]:
    rng, masks = np.random.default_rng(0), []
    for _ in range(FISH):
        middle = complex(rng.uniform(200, WIDTH - 200), rng.uniform(170, HEIGHT - 170))
        reach, way = rng.uniform(50, 120), rng.choice([-1, 1])
        turn = np.exp(2j * np.pi * (rng.random() + way * frame / LOOP))
        body = middle + reach * turn + _OUTLINE * 1j * way * turn
        bitmap = np.zeros((WIDTH, HEIGHT), np.uint8)  # Masks run down the columns.
        cv2.fillPoly(bitmap, [np.column_stack([body.imag, body.real]).astype(np.int32)], (1,))
        masks.append(rle.from_bitmap(bitmap.T > 0))
    return masks


def _picture(masks: list[rle.Boundaries]) -> Frame:
    light = np.random.default_rng(0).uniform(0.85, 1, (9, 16, 1)) * (214, 208, 184)
    water = cv2.resize(light.astype(np.uint8), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    columns = np.ascontiguousarray(water.transpose(1, 0, 2)).reshape(-1, 3)
    for start, end in np.concatenate(masks).reshape(-1, 2).tolist():
        columns[start:end] = 62, 66, 74
    return np.ascontiguousarray(columns.reshape(WIDTH, HEIGHT, 3).transpose(1, 0, 2), np.uint8)


def write_tank(folder: Path, loops: int) -> None:
    """Writes tank.mp4, and tracks/ as `mmvis track` would."""
    (folder / "tracks").mkdir(parents=True)
    masks = [masks_at(frame) for frame in range(LOOP)]
    _write_video(folder / "tank.mp4", masks, loops)
    _write_tracks(folder / "tracks", (folder / "tank.mp4").resolve(), masks, loops)


def _write_video(path: Path, masks: list[list[rle.Boundaries]], loops: int) -> None:
    with av.open(path, "w") as file:
        stream = file.add_stream("h264", Fraction(RATE), {"preset": "veryfast", "g": str(LOOP)})
        stream.codec_context.width, stream.codec_context.height = WIDTH, HEIGHT
        frames = (av.VideoFrame.from_ndarray(_picture(found), "bgr24") for found in masks)
        packets = [packet for frame in frames for packet in stream.encode(frame)]
        packets += stream.encode(None)
        for loop in range(loops):
            for packet in packets:
                copy = av.Packet(bytes(packet))
                copy.stream, copy.time_base = stream, packet.time_base
                copy.pts, copy.dts = packet.pts + loop * LOOP, packet.dts + loop * LOOP
                copy.is_keyframe, copy.duration = packet.is_keyframe, 1
                file.mux(copy)


def detections_of(masks: list[rle.Boundaries]) -> FrameDetections:
    """Presents one frame's true masks as a network's linked detections."""
    boxes = np.array([rle.bounding_box(mask, HEIGHT) for mask in masks], np.float32)
    boxes[:, 2:] += boxes[:, :2]
    found = boxes, np.full(FISH, 0.9, np.float32), np.zeros(FISH, np.int64), boxes, boxes
    texts = [rle.encode(mask, HEIGHT, WIDTH) for mask in masks]
    return FrameDetections(*found, texts, tracks=np.arange(FISH) + 1)


def looped(once: VideoTracks, loops: range) -> VideoTracks:
    """Repeats the tracks of one loop for these loops of the video."""
    whole = VideoTracks.concatenate([once] * len(loops))
    frames = np.arange(loops.start * LOOP, loops.stop * LOOP)
    place = {"frame": frames.repeat(FISH), "time": frames.repeat(FISH) / RATE}
    return replace(whole, frames=frames, times=frames / RATE, columns={**whole.columns, **place})


def _write_tracks(out: Path, video: Path, masks: list[list[rle.Boundaries]], loops: int) -> None:
    info = VideoInfo("tank", classes=["fish"], size=(WIDTH, HEIGHT), rate=RATE, stride=1)
    info.source, info.fingerprint = str(video), fingerprint(VideoFile(video))
    frames = list(map(detections_of, masks))
    once = VideoTracks.from_detections(info, range(LOOP), [None] * LOOP, frames)
    store = VideoStore(out / STORE / "tank", info)
    store.save_info()
    for first in range(0, loops, _LOOPS_A_PART):
        store.append(looped(once, range(first, min(first + _LOOPS_A_PART, loops))))
    write_record(out, Record())
    write_tables(out, with_results=False)
