"""Reads "CVAT for video 1.1", as exported from a task, a job or a project."""

import logging
from collections import defaultdict
from collections.abc import Hashable
from xml.etree.ElementTree import Element

from mmvis.base.errors import MmvisError, listing
from mmvis.base.logs import progress
from mmvis.formats.clips import UNSTATED, Clip, LeftOut, Options, Source, blaming, whole_number
from mmvis.formats.cvat.document import parse
from mmvis.formats.cvat.images import exported_frames, task_images
from mmvis.formats.cvat.shapes import is_outside, shape_of, shapes_of
from mmvis.formats.cvat.tasks import CvatTask, read_tasks, skipped_frames
from mmvis.formats.names import video_name
from mmvis.formats.search import Search

log = logging.getLogger(__name__)


def read_cvat(source: Source, options: Options) -> list[Clip]:
    """Reads an export's XML file as a clip for each task."""
    with blaming(source, 'Export it again as "CVAT for video 1.1".'):
        root = parse(source.path)
        tasks = read_tasks(root)
    tracks, known = defaultdict(list), {task.id for task in tasks}
    for track in root.findall("track"):
        task_id = track.get("task_id") if len(tasks) > 1 else tasks[0].id
        if task_id not in known:
            raise MmvisError(f"{_place(source, track)}: there is no task {task_id}. Remove it.")
        tracks[task_id].append(track)

    exported, search, clips = exported_frames(source, tasks, options), Search(options.frames), []
    for task in tasks:
        clips.append(clip := _empty_clip(source, task, tasks))
        clip.files = exported.get(task.id, {})
        unfinished = _leave_out_deleted(clip, task, tracks[task.id])
        if task.size is None:
            footage = search.find(clip, alone=len(tasks) == 1)
            clip.files, clip.size = task_images(clip, task, footage), footage.size
        for track in progress(tracks[task.id], f"Reading {clip.name}", "track"):
            _add_track(clip, task, track, options.identity)
        if unfinished:  # An object without its shape would teach background.
            clip.drop(unfinished, LeftOut.INCOMPLETE)
    return clips


def _empty_clip(source: Source, task: CvatTask, tasks: list[CvatTask]) -> Clip:
    names, path = [*task.names], source.path
    if len(tasks) == 1:
        names.append(video_name(path.parent) if path.stem == "annotations" else path.stem)
    elif task.size is None and sum(other.subset == task.subset for other in tasks) == 1:
        names.append(task.subset)  # Its images are exported into a folder of that name.
    name, *aliases = [*filter(None, names)] or [f"task {task.id}"]
    clip = Clip(name, source, task.size or UNSTATED, task.frames, task.labels, first_frame=0)
    clip.aliases, clip.subset = aliases, task.subset
    return clip


def _leave_out_deleted(clip: Clip, task: CvatTask, tracks: list[Element]) -> set[int]:
    """Leaves out the frames that were deleted in CVAT, and returns those that lack a shape.

    CVAT does not list deleted frames. Tracks skip them, and they have no exported image.
    """
    timelines = []
    for track in tracks:
        with blaming(_place(clip.source, track)):
            timelines.append(task.timeline(track))
    shown = {frame for timeline in timelines for frame, outside in timeline if not outside}
    skipped = skipped_frames(task.frames, timelines)
    if unfinished := skipped & shown:
        log.warning(
            "%s: a track of %s has no shape in frames %s, though it is not outside there. "
            "Leaving those out. CVAT fills such gaps when it exports.",
            clip.source,
            clip.name,
            listing(sorted(unfinished)),
        )
    if clip.files:
        skipped |= {frame for frame in task.frames if frame not in clip.files}
    if deleted := skipped - shown:
        clip.frames = [frame for frame in task.frames if frame not in deleted]
        log.warning(
            "%s: leaving out frames %s of %s, which were deleted in CVAT.",
            clip.source,
            listing(sorted(deleted)),
            clip.name,
        )
    return unfinished


def _add_track(clip: Clip, task: CvatTask, track: Element, rule: str | None) -> None:
    visible = [shape for shape in shapes_of(track) if not is_outside(shape)]
    place, label = _place(clip.source, track), track.get("label", "").strip()
    for element in visible:
        with blaming(f"{place}, frame {element.get('frame')}"):
            if not label:
                raise ValueError("it has no label")
            shape = shape_of(element, clip.size)
            identity = None if shape is None else _identity(track, element, rule, len(visible) == 1)
            shown = identity.removeprefix(f"{label} ") if isinstance(identity, str) else None
            clip.add(identity, label, task.frame(element), shape, shown)


def _identity(track: Element, shape: Element, rule: str | None, plain: bool) -> Hashable:
    """Returns what tells a shape's object from the others.

    A `plain` shape is exported as a track of one frame, so a group says more than its id.
    """
    label, group = track.get("label"), whole_number(track.get("group_id", "0"), "group_id")
    if rule == "label":
        return label
    if group and (rule == "group" or (rule is None and plain)):
        return f"{label} in group {group}"
    if rule in (None, "group", "track"):
        return track.get("id", track)
    for attribute in (*shape.findall("attribute"), *track.findall("attribute")):
        if attribute.get("name") == rule:
            return f"{label} {attribute.text}"
    raise ValueError(f"the shape has no attribute {rule!r}")


def _place(source: Source, track: Element) -> str:
    return f"{source}, track {track.get('id')}"
