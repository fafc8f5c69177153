"""Paints a school of swimming ellipses over real frames, as a workload with many objects."""

from collections.abc import Sequence
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import Any

import cv2
import msgspec
import numpy as np

from mmvis.base.prefetch import prefetch
from mmvis.distributed.ranks import usable_cores
from mmvis.masks import rle
from mmvis.video.frames import peek_size, read_frame
from mmvis.video.movie import Movie, to_movie_frame

_SIDES = np.array([0.07, 0.03])  # of an ellipse, in widths of the frame
_PLURALS = {"segmentation": "segmentations", "bbox": "bboxes", "area": "areas"}

Label = dict[str, Any]


class School:
    """Writes the frames and `video.mp4` into a folder. Each path closes, so the video can loop."""

    def __init__(self, backgrounds: Sequence[Path], count: int, folder: Path) -> None:
        rng, self.size = np.random.default_rng(0), peek_size(backgrounds[0]) or (0, 0)
        self.folder, self.video = folder, folder / "video.mp4"
        self.names = [path.name for path in backgrounds]
        turns = np.linspace(0, 2 * np.pi, len(backgrounds), endpoint=False)[:, None]
        phases = turns * rng.choice((-1, 1), count) + rng.uniform(0, 2 * np.pi, count)
        circles = 0.08 * self.size[0] * np.exp(1j * phases)
        self.centres = circles + rng.uniform(0.15, 0.85, (count, 2)) * self.size @ (1, 1j)
        self.angles, self.reds = np.degrees(phases) + 90, rng.uniform(120, 255, count)
        self.labels = list[list[Label]]()
        with closing(Movie(self.video, self.size, Fraction(30))) as movie:
            folder.mkdir(exist_ok=True)
            painted = prefetch(self._paint, enumerate(backgrounds), len(usable_cores()))
            for number, (image, labels) in enumerate(painted):
                movie.add(to_movie_frame(image), number, None)
                self.labels.append(labels)

    def split(self, as_pictures: bool) -> dict[str, Path]:
        """Writes the labels as one video or as COCO's pictures, and returns a split's settings."""
        size = {"width": self.size[0], "height": self.size[1]}
        content: dict[str, Any] = {"categories": [{"id": 1, "name": "fish"}]}
        if as_pictures:
            content["images"] = [size | {"id": i, "file_name": x} for i, x in enumerate(self.names)]
            records = [x | {"image_id": i} for i, own in enumerate(self.labels) for x in own]
        else:
            content["videos"] = [size | {"id": 1, "file_names": self.names}]
            records = [
                {"video_id": 1} | {many: [x[one] for x in track] for one, many in _PLURALS.items()}
                for track in zip(*self.labels, strict=True)
            ]
        content["annotations"] = [x | {"id": i, "category_id": 1} for i, x in enumerate(records, 1)]
        path = self.folder / ("pictures.json" if as_pictures else "videos.json")
        path.write_bytes(msgspec.json.encode(content))
        return {"ann_file": path, "img_prefix": self.folder}

    def _paint(self, job: tuple[int, Path]) -> tuple[Any, list[Label]]:
        (number, background), (width, height) = job, self.size
        image, labels = read_frame(background, self.size).copy(), []
        for fish, centre in enumerate(self.centres[number]):
            shape = (centre.real, centre.imag), tuple(_SIDES * width), self.angles[number, fish]
            cv2.ellipse(image, shape, (255, 0, self.reds[fish]), cv2.FILLED)
            cv2.ellipse(image, shape, (0, 0, 0), 2)
            bitmap = cv2.ellipse(np.zeros((height, width), np.uint8), shape, (1,), cv2.FILLED)
            runs = rle.from_bitmap(bitmap > 0)
            mask, box = rle.encode(runs, height, width), rle.bounding_box(runs, height)
            labels.append({"segmentation": mask, "bbox": box, "area": rle.area(runs)})
        cv2.imwrite(str(self.folder / background.name), image, [cv2.IMWRITE_JPEG_QUALITY, 90])
        return image, labels
