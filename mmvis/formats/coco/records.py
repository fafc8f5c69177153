"""Defines the records of a COCO file."""

import re
from typing import Any

import msgspec

from mmvis.formats.prompts import Prompt
from mmvis.masks import rle


class Category(msgspec.Struct):
    """Holds a class's id and name."""

    id: int
    name: str


class CocoVideo(msgspec.Struct):
    """Holds a video, as mmtracking and TAO list them."""

    id: int | str
    name: str = ""


class Image(msgspec.Struct):
    """Holds a picture, or a frame of a video."""

    id: int | str
    file_name: str
    width: int
    height: int
    video_id: int | str | None = None
    frame_id: int = 0

    def __post_init__(self) -> None:
        self.file_name = self.file_name.replace("\\", "/")

    @property
    def size(self) -> tuple[int, int]:
        """Returns the width and the height."""
        return self.width, self.height


class Annotation(msgspec.Struct):
    """Holds one object in one image."""

    image_id: int | str
    category_id: int
    id: int | str = "without id"
    segmentation: msgspec.Raw = rle.NULL
    bbox: list[float] | None = None
    area: float | None = None
    keypoints: list[float] | None = None
    iscrowd: bool | float | None = False
    track_id: int | str | None = None
    instance_id: int | str | None = None
    group_id: int | str | None = None
    attributes: dict[str, Any] | None = None  # CVAT's

    @property
    def is_a_box(self) -> bool:
        """Tells whether the record has no outline."""
        return re.fullmatch(rb"null|\[\s*\]", memoryview(self.segmentation)) is not None

    @property
    def is_a_crowd(self) -> bool:
        """Tells whether this is a true crowd. CVAT flags every RLE mask as one."""
        return bool(self.iscrowd) and self.attributes is None

    @property
    def track(self) -> object:
        """Returns the track id, under any of its names, or None."""
        ids = (self.instance_id, self.track_id, (self.attributes or {}).get("track_id"))
        return next((id_ for id_ in ids if id_ not in (None, -1)), None)

    @property
    def prompt(self) -> Prompt | None:
        """Returns the box and the visible keypoints, or None if there are neither."""
        box, numbers = self.bbox or [0, 0, 0, 0], self.keypoints or []
        if len(box) != 4 or len(numbers) % 3:
            raise ValueError("its bbox is not [x, y, w, h], or its keypoints are not triples")
        x, y, width, height = box
        triples = zip(numbers[::3], numbers[1::3], numbers[2::3], strict=True)
        points = tuple((across, down) for across, down, seen in triples if seen == 2)
        corners = (x, y, x + width, y + height) if width > 0 and height > 0 else None
        return Prompt(corners, points) if corners or points else None

    @property
    def in_cvat_track(self) -> bool:
        """Tells whether CVAT exported the record from one of its tracks."""
        return "keyframe" in (self.attributes or {})


class File(msgspec.Struct):
    """Holds a COCO file's lists."""

    images: list[Image]
    categories: list[Category]
    annotations: list[Annotation] = []
    videos: list[CocoVideo] = []

    @property
    def has_videos(self) -> bool:
        """Tells whether any image belongs to a video."""
        return any(image.video_id is not None for image in self.images)
