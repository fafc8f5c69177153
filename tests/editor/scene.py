"""Generated footage whose true masks are known, and tracks of it as `mmvis track` writes them."""

from dataclasses import replace

import numpy as np

from mmvis.formats.record import Record, write_record
from mmvis.formats.store import VideoStore
from mmvis.masks import rle
from mmvis.pipelines.tables import write_tables
from mmvis.structures.detections import FrameDetections
from mmvis.structures.video_info import VideoInfo
from mmvis.structures.video_tracks import VideoTracks
from mmvis.video.files import VideoFile
from mmvis.video.fingerprints import fingerprint
from tests.support import write_video

WIDTH, HEIGHT, LENGTH = 160, 90, 24
COLOURS = {"red": (40, 40, 230), "green": (60, 200, 60), "blue": (230, 120, 40)}
BLUE_ARRIVES = 10


def centre(colour, frame):
    centres = {"red": (20 + 4 * frame, 20), "green": (140 - 4 * frame, 45), "blue": (4 * frame, 72)}
    return centres[colour]


def truth(colour, frame):
    (x, y), (ys, xs) = centre(colour, frame), np.mgrid[:HEIGHT, :WIDTH] + 0.5
    return (np.hypot(xs - x, ys - y) < 9) & (colour != "blue" or frame >= BLUE_ARRIVES)


def picture(frame):
    image = np.full((HEIGHT, WIDTH, 3), 100 + frame, np.uint8)
    for colour, value in COLOURS.items():
        image[truth(colour, frame)] = value
    return image


def film(path, length=LENGTH):
    return write_video(path, [picture(frame) for frame in range(length)])


def right(colour, _):
    return list(COLOURS).index(colour) + 1


def mistaken(colour, frame):
    """Red and green swap at frame 15, and blue is a new track from frame 18."""
    if colour == "blue":
        return 3 if frame < 18 else 4
    return 1 + ((colour == "green") != (frame >= 15))


def tracked(out, video, number=right, masks=True, frames=range(LENGTH), **facts):
    """Adds the video to a folder of tracks. `number` gives a colour's track in a frame, or None."""
    info = VideoInfo(video.stem, len([*out.glob("store/*")]) + 1, ["ball"], str(video), **facts)
    info.fingerprint, info.size = fingerprint(VideoFile(video)), (WIDTH, HEIGHT)
    info.pixel_aspect, info.rate, info.stride = 1, 25, frames.step
    found = [_detections({number(x, at): truth(x, at) for x in COLOURS}) for at in frames]
    tracks = VideoTracks.from_detections(info, frames, [at / 25 for at in frames], found)
    store = VideoStore(out / "store" / video.stem, info)
    store.append(tracks if masks else replace(tracks, read_masks=None))
    store.save_info()
    write_record(out, Record())
    write_tables(out, masks)
    return out


def _detections(masks):
    tracks = sorted(track for track, mask in masks.items() if track is not None and mask.any())
    runs = [rle.from_bitmap(masks[track]) for track in tracks]
    boxes = np.array([rle.bounding_box(x, HEIGHT) for x in runs], "f").reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    found = boxes, np.full(len(runs), 0.9), np.zeros(len(runs), int), boxes, boxes
    texts = [rle.encode(x, HEIGHT, WIDTH) for x in runs]
    return FrameDetections(*found, texts, tracks=np.array(tracks, int))
