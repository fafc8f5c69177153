"""Reads the tasks of a CVAT export, and numbers their frames as CVAT does.

The rules are those of `ProjectData` and `TaskData` in CVAT's dataset_manager/bindings.py.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element

import numpy as np

from mmvis.base import limits
from mmvis.formats.clips import whole_number
from mmvis.formats.cvat.shapes import is_outside, shapes_of
from mmvis.video.frames import Size

Timeline = list[tuple[int, bool]]  # of each shape of a track: its frame, and whether it is outside

_DEFAULT_SUBSET = "default"


@dataclass(frozen=True)
class CvatTask:
    """Holds what an export says of one task or job."""

    id: str | None
    names: list[str]  # of its video file, and its own
    subset: str
    labels: list[str]
    size: Size | None  # A task that was made from images states none.
    frames: range  # as its video counts them
    offset: int  # what the file adds to those numbers

    def frame(self, shape: Element) -> int:
        """Returns the number that a shape's frame has in the task's video."""
        return whole_number(shape.get("frame"), "a frame") - self.offset

    def timeline(self, track: Element) -> Timeline:
        """Returns a track's frames in order, each with whether the object is outside there."""
        timeline = [(self.frame(shape), is_outside(shape)) for shape in shapes_of(track)]
        for frame, outside in timeline:
            if not outside and frame not in self.frames:
                first, last = self.frames[0] + self.offset, self.frames[-1] + self.offset
                steps = f" in steps of {self.frames.step}" if self.frames.step > 1 else ""
                raise ValueError(
                    f"it has a shape in frame {frame + self.offset}, but its task has frames "
                    f"{first} to {last}{steps}"
                )
        return sorted(timeline)


def read_tasks(root: Element) -> list[CvatTask]:
    """Returns the tasks that an export describes.

    A project lists its tasks by subset, and numbers frames on through each subset.
    """
    if root.find("image") is not None:
        raise ValueError('it is "CVAT for images", which has no tracks')
    meta = next(root.iterfind("meta"), Element("meta"))
    elements = meta.findall("project/tasks/task") or meta.findall("*[size]")
    if not elements:
        raise ValueError("it describes no task or job")
    tasks, offset = list[CvatTask](), 0
    for element, subset in zip(elements, _subsets(root, elements), strict=True):
        if tasks and subset != tasks[-1].subset:
            offset = 0
        tasks.append(task := _task(meta, element, subset, offset))
        offset += task.frames.start + task.frames.step * _number(meta, element, "size")
    return tasks


def skipped_frames(frames: range, tracks: Iterable[Timeline]) -> set[int]:
    """Returns the frames in which a track is visible and has no shape.

    CVAT writes a shape for every frame until the track goes outside or the task ends. Only a shape
    that was drawn without a track may lack its end.
    """
    opened = np.zeros(len(frames) + 1, int)  # gaps that start at each position, less those that end
    for timeline in tracks:
        end = [(frames.stop, True)] if len(timeline) > 1 else []
        for (frame, outside), (following, _) in pairwise(timeline + end):
            if not outside and following > frame + frames.step:
                opened[frames.index(frame) + 1] += 1
                opened[len(range(frames.start, min(following, frames.stop), frames.step))] -= 1
    return {frames[position] for position in np.flatnonzero(opened.cumsum()).tolist()}


def _subsets(root: Element, elements: list[Element]) -> list[str]:
    """Returns each task's subset.

    A task without a subset reads "default" too, and only its tracks tell the two apart.
    """
    of_tracks = {track.get("task_id"): track.get("subset") for track in root.findall("track")}
    both = root.findtext("meta/project/subsets", "").split().count(_DEFAULT_SUBSET) > 1
    subsets = []
    for element in elements:
        stated = element.findtext("subset") or _DEFAULT_SUBSET
        exact = of_tracks.get(element.findtext("id"))
        if both and stated == _DEFAULT_SUBSET and not exact:
            raise ValueError(
                f'task {element.findtext("id")} may be in the subset "default" or in none, and '
                "frame numbers depend on which. Give each task a subset"
            )
        subsets.append(exact or stated)
    return subsets


def _task(meta: Element, element: Element, subset: str, offset: int) -> CvatTask:
    video = element.findtext("source") or meta.findtext("source") or ""
    names = [PurePosixPath(video).stem, element.findtext("name", "")]
    labels = element.findall("labels/label") or meta.findall("project/labels/label")
    size = None
    if element.find("original_size") is not None or meta.find("original_size") is not None:
        size = (
            _number(meta, element, "original_size/width"),
            _number(meta, element, "original_size/height"),
        )
        limits.require_frame_size(*size)
    classes = [label.findtext("name", "").strip() for label in labels]
    return CvatTask(
        element.findtext("id"), names, subset, classes, size, _frames(meta, element), offset
    )


def _frames(meta: Element, element: Element) -> range:
    if not 1 <= (count := _number(meta, element, "size")) <= limits.FRAMES:
        raise ValueError(f"its size is {count}, and a video must have 1 to {limits.FRAMES} frames")
    start = _number(meta, element, "start_frame", 0)
    step = element.findtext("frame_filter", "").partition("=")[2]
    stride = max(whole_number(step or "1", "the step"), 1)
    # A job of a task with a frame step states its size in either unit, so its last frame decides.
    last = start + (count - 1) * stride
    stop = min(_number(meta, element, "stop_frame", last), last) + 1
    if not 0 <= start < stop:
        raise ValueError(f"it runs from frame {start} to frame {stop - 1}")
    return range(start, stop, stride)


def _number(meta: Element, element: Element, name: str, default: int | None = None) -> int:
    text = element.findtext(name) or meta.findtext(name)
    return default if default is not None and not text else whole_number(text, name)
