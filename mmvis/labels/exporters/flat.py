"""MOTS text and id-valued PNGs, in which a pixel has one object.

Where masks overlap the smaller one keeps the pixel, since it is more often the one in front.
"""

import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mmvis.base.errors import MmvisError, counted
from mmvis.base.files import write_bytes, write_json
from mmvis.drawing.overlay import track_colour
from mmvis.labels.annotations import Video
from mmvis.labels.dataset import Dataset
from mmvis.labels.exporters.frames import copy_frames, each_frame, each_video, objects_of
from mmvis.masks import rle
from mmvis.video.frames import VOID

log = logging.getLogger(__name__)

PALETTE = [0, 0, 0, *(value for track in range(1, VOID) for value in track_colour(track)[::-1])]
_CROWD = -1
_MOTS_IDS, _MOTS_IGNORE = 1000, 10  # for each class; the class of regions to ignore


class _Flattener:
    def __init__(self) -> None:
        self.cut = self.hidden = 0

    def frames(self, video: Video) -> Iterator[tuple[NDArray[np.int32], dict[int, rle.Boundaries]]]:
        """Each frame's objects by their numbers, as a map and as masks."""
        for here in each_frame(video):
            ids = np.zeros((video.height, video.width), np.int32, order="F")
            for seen in sorted(here, key=lambda seen: (seen.number > 0, -rle.area(seen.edges))):
                ids[rle.to_bitmap(seen.edges, *ids.shape)] = seen.number or _CROWD
            masks = rle.from_ids(ids)
            for seen in (seen for seen in here if seen.number):
                left = rle.area(masks.get(seen.number, rle.EMPTY))
                self.hidden += not left
                self.cut += 0 < left < rle.area(seen.edges)
            yield ids, masks

    def finish(self) -> int:
        if self.cut:
            log.warning(
                "%s lost pixels to smaller ones. --to coco keeps overlaps.",
                counted(self.cut, "mask"),
            )
        return self.hidden


def write_pngs(dataset: Dataset, out: Path) -> int:
    """As YouTube-VOS has them. Crowds are void, for which 16-bit files have no value."""
    flattener, names, videos = _Flattener(), dataset.annotations.categories, {}
    for video in each_video(dataset):
        objects = objects_of(video)
        if len(objects) >= 2**16:
            raise MmvisError(f"{video.name} has more tracks than a PNG has ids. Use --to coco.")
        classes = {n: {"category": names[x.category_id]} for n, x in enumerate(objects, 1)}
        videos[video.name] = {"objects": {str(n): entry for n, entry in classes.items()}}
        copy_frames(dataset, video, out / "JPEGImages" / video.name)
        (folder := out / "Annotations" / video.name).mkdir(parents=True)
        for name, (ids, _) in zip(video.file_names, flattener.frames(video), strict=True):
            if len(objects) < VOID:
                image = Image.fromarray(np.where(ids == _CROWD, VOID, ids).astype(np.uint8))
                image.putpalette([*PALETTE, 255, 255, 255])
            else:
                image = Image.fromarray(ids.clip(0).astype(np.uint16))
            image.save(folder / f"{PurePosixPath(name).stem}.png", compress_level=3)
    write_json(out / "meta.json", {"videos": videos})
    return flattener.finish()


def write_mots(dataset: Dataset, out: Path) -> int:
    """As the MOTS Challenge has them. An id is 1000 times the class, plus the object's number."""
    flattener, categories = _Flattener(), dataset.annotations.categories
    labels = {id_: n + (n >= _MOTS_IGNORE) for n, id_ in enumerate(categories, 1)}
    names = {labels[id_]: " ".join(name.split()) for id_, name in categories.items()}
    listed = "".join(names.get(n, "ignore") + "\n" for n in range(1, max(names) + 1))
    for video in each_video(dataset):
        ids, counts, lines = {_CROWD: _MOTS_IGNORE * _MOTS_IDS}, Counter[int](), []
        for number, track in enumerate(objects_of(video), 1):
            counts[label := labels[track.category_id]] += 1
            ids[number] = label * _MOTS_IDS + counts[label]
        if max(counts.values(), default=0) >= _MOTS_IDS:
            raise MmvisError(f"{video.name} has more tracks than MOTS has ids. Use --to coco.")
        size = video.height, video.width
        for frame, (_, masks) in enumerate(flattener.frames(video), 1):
            for number, edges in masks.items():
                fields = frame, ids[number], ids[number] // _MOTS_IDS, *size
                lines.append(
                    " ".join([*map(str, fields), rle.encode(edges, *size)["counts"]]) + "\n"
                )
        copy_frames(dataset, video, out / video.name / "img1", "{:06d}", first=1)
        texts = {"gt/gt.txt": "".join(lines), "gt/labels.txt": listed, "seqinfo.ini": _info(video)}
        for name, text in texts.items():
            write_bytes(out / video.name / name, text.encode())
    return flattener.finish()


def _info(video: Video) -> str:
    return (
        f"[Sequence]\nname={video.name}\nimDir=img1\nseqLength={len(video.file_names)}\n"
        f"imWidth={video.width}\nimHeight={video.height}\n"
        f"imExt={PurePosixPath(video.file_names[0]).suffix}\n"
    )
