"""Makes tracks with masks, of animals whose places and headings are given."""

import cv2
import numpy as np

from mmvis.formats.record import Record, write_record
from mmvis.formats.store import STORE, VideoStore
from mmvis.masks import rle
from mmvis.pipelines.tables import write_tables
from mmvis.structures.detections import FrameDetections
from mmvis.structures.video_info import VideoInfo
from mmvis.structures.video_tracks import VideoTracks

SIDE, LENGTH, RATE = 160, 30, 10

_ANGLES = np.linspace(0, 2 * np.pi, 40)
_WIDTHS = 0.17 * np.sin(_ANGLES) * (1 + 0.5 * np.cos(_ANGLES))
OUTLINE = LENGTH * (np.cos(_ANGLES) / 2 - 1 / 16 + 1j * _WIDTHS)  # about its centroid
NOSE, TAIL = OUTLINE.real.max(), OUTLINE.real.min()


def body(place, heading=1, outline=OUTLINE):
    fine = np.zeros((3 * SIDE, 3 * SIDE), np.uint8)
    corners = 48 * (outline * heading + place) - 8 - 8j
    cv2.fillPoly(fine, [corners.view(float).reshape(-1, 2).round().astype(np.int32)], 1, shift=4)
    return fine[1::3, 1::3] > 0


def tracks_of(frames, title="v", aspect=1):
    """Each frame is a dict of bitmaps by track."""

    def detections(bitmaps):
        masks = [rle.from_bitmap(x) for x in bitmaps.values()]
        boxes = np.array([rle.bounding_box(x, SIDE) for x in masks], "f").reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        ones, texts = np.ones((len(masks), 1), "f"), [rle.encode(x, SIDE, SIDE) for x in masks]
        found = boxes, 0.9 * ones[:, 0], np.zeros(len(masks), int), ones, ones, texts
        return FrameDetections(*found, tracks=np.array([*bitmaps], int))

    info = VideoInfo(title, 1, ["fish"], size=(SIDE, SIDE), pixel_aspect=aspect, stride=1)
    numbers = np.arange(len(frames))
    return VideoTracks.from_detections(info, numbers, numbers / RATE, [*map(detections, frames)])


def shoal(seed, animals=4, frames=60, title="v"):
    """Animals that wander, rest and are missed at random. Returns their tracks and their frames."""
    random = np.random.default_rng(seed)
    moves = (random.random((frames, animals)) < 0.07).cumsum(0) % 3 < 2
    turns = random.uniform(0, 7, animals) + (moves * random.normal(0.2, 0.2, moves.shape)).cumsum(0)
    places = random.uniform(60, 100, 2 * animals).view(complex)
    places = places + (3 * moves * np.exp(1j * turns)).cumsum(0)
    places = places.view(float).clip(20, SIDE - 20).view(complex)
    is_found = random.random(moves.shape) > 0.08
    is_found[20:30, 0] = False
    bitmaps = [
        {k + 1: body(places[n, k], np.exp(1j * turns[n, k])) for k in np.flatnonzero(is_found[n])}
        for n in range(frames)
    ]
    return tracks_of(bitmaps, title), bitmaps


def write_folder(folder, *videos):
    for number, video in enumerate(videos, 1):
        video.info.id = number
        store = VideoStore(folder / STORE / video.info.title.strip("<>="), video.info)
        store.append(video)
        store.finish_linking()
    write_record(folder, Record())
    write_tables(folder, with_results=False)
    return folder
