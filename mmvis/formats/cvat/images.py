"""Finds the images that come with a CVAT export, or that a task was made from."""

import re
from collections import defaultdict
from pathlib import Path

from mmvis.base.errors import MmvisError, counted
from mmvis.formats.clips import Clip, FrameKey, Options, Source
from mmvis.formats.cvat.tasks import CvatTask
from mmvis.formats.image_annotations import images_in
from mmvis.video.footage import Footage, FrameFolder

Files = dict[FrameKey, Path]

_WITH_NAMES = 'Export the task as "COCO 1.0", which names the image of each shape.'


def exported_frames(
    source: Source, tasks: list[CvatTask], options: Options
) -> dict[str | None, Files]:
    """Returns the exported frames of each video task that has them, by its id.

    They are images/frame_N, or in a project images/SUBSET/frame_N.
    """
    if options.first_frame is not None:
        return {}
    subsets = defaultdict[str, list[CvatTask]](list)
    for task in tasks:
        subsets[task.subset] += [task] if task.size else []
    root = options.frames or source.path.parent
    found: dict[str | None, Files] = {}
    for subset, members in subsets.items():
        folders = [root / "images" / subset, root / subset]
        if len(subsets) == 1 or root.name == subset:
            folders += [root / "images", *filter(None, [options.frames])]
        files = next(filter(None, map(_numbered_frames, folders)), {})
        shares = {task.id: _share(task, files) for task in members if files}
        # With a frame that no task has, these were numbered by another program.
        if sum(map(len, shares.values())) == len(files):
            found |= shares
    return found


def task_images(clip: Clip, task: CvatTask, footage: Footage) -> Files:
    """Returns the frames of a task that was made from images, in their names' order."""
    place = clip.source.shown(footage.path)
    if not isinstance(footage, FrameFolder):
        raise MmvisError(
            f"{clip.source}: {clip.name} was made from images, but {place} is a video file. Name "
            "their folder with --frames."
        )
    files = [*footage.files]
    if files != sorted(files, key=lambda file: file.name):
        raise MmvisError(
            f"{clip.source} does not say in which order CVAT took the images of {place}: by "
            f"letter, with 10 before 2, or by number. {_WITH_NAMES}"
        )
    if len(files) > task.frames[-1]:
        return {frame: files[frame] for frame in task.frames}
    # An export has only the task's own images, with or without those that were deleted.
    for frames in (task.frames, clip.frames):
        if len(frames) == len(files):
            return dict(zip(frames, files, strict=True))
    raise MmvisError(
        f"{clip.source}: {clip.name} has {counted(len(task.frames), 'image')}, but {place} has "
        f"{len(files)}, so it is not known which is which. Name the folder of all its images "
        f"with --frames. Or: {_WITH_NAMES}"
    )


def _numbered_frames(folder: Path) -> dict[int, Path]:
    images = images_in(folder).items()
    return {int(name[6:]): file for name, file in images if re.fullmatch(r"frame_[0-9]{6,9}", name)}


def _share(task: CvatTask, files: dict[int, Path]) -> Files:
    numbers = ((frame, frame + task.offset) for frame in task.frames)
    return {frame: files[number] for frame, number in numbers if number in files}
