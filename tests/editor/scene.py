"""Generated footage whose true masks are known, and tracks of it as `mmvis track` writes them."""

import numpy as np

from mmvis.base.files import write_json
from mmvis.base.outputs import claim
from mmvis.inference.batch.record import OUTCOME, Outcome, Record, Settings, Video
from mmvis.inference.batch.tables import write_tables
from mmvis.inference.outputs.results import results
from mmvis.inference.outputs.table import table
from mmvis.inference.tracked import TrackedFrame, TrackedObject
from mmvis.masks import rle
from tests.support import write_video

WIDTH, HEIGHT, LENGTH = 160, 90, 24
COLOURS = {"red": (40, 40, 230), "green": (60, 200, 60), "blue": (230, 120, 40)}
BLUE_ARRIVES = 10


def centre(colour, frame):
    places = {"red": (20 + 4 * frame, 20), "green": (140 - 4 * frame, 45), "blue": (4 * frame, 72)}
    return places[colour]


def truth(colour, frame):
    (x, y), (ys, xs) = centre(colour, frame), np.mgrid[:HEIGHT, :WIDTH] + 0.5
    return (np.hypot(xs - x, ys - y) < 9) & (colour != "blue" or frame >= BLUE_ARRIVES)


def picture(frame):
    image = np.full((HEIGHT, WIDTH, 3), 100 + frame, np.uint8)
    for colour, value in COLOURS.items():
        image[truth(colour, frame)] = value
    return image


def film(path):
    return write_video(path, [picture(frame) for frame in range(LENGTH)])


def right(colour, _):
    return list(COLOURS).index(colour) + 1


def tracked(out, video, number=right, masks=True, frames=range(LENGTH)):
    """`number` gives the track of a colour in a frame, or None."""
    entry, classes = Video(1, video.stem, video.stem, str(video), ""), ["ball"]
    part, tracks = entry.part(out), set()
    part.mkdir(parents=True)
    with (
        table(part / "tracks.csv", entry.title, classes) as rows,
        results(part / "results.json", 1, classes) as records,
    ):
        for frame in frames:
            found = [_object(number(colour, frame), truth(colour, frame)) for colour in COLOURS]
            objects = sorted(filter(None, found), key=lambda one: one.track)
            tracks |= {one.track for one in objects}
            for sink in (rows, records):
                sink([TrackedFrame(frame, frame / 25, picture(frame), objects, False)])[0]()
    extent = len(frames), frames.start, frames.step, frames[-1] + 1
    write_json(part / OUTCOME, Outcome("done", *extent, (WIDTH, HEIGHT), 1, 25, len(tracks)))
    record = Record(
        videos=[entry], kinds=["results"] * masks, settings=Settings("", "", classes, {}, {})
    )
    with claim(out, ["tracks.csv"]) as files:
        write_tables(files, record)
    return out


def _object(track, mask):
    if track is None or not mask.any():
        return None
    edges = rle.from_bitmap(mask)
    x, y, w, h = rle.bounding_box(edges, HEIGHT)
    return TrackedObject(track, "ball", 0.9, (x, y, x + w, y + h), rle.encode(edges, HEIGHT, WIDTH))
