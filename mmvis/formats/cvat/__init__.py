"""Reads "CVAT for video 1.1", as exported from a task, a job or a project."""

import logging
from collections import defaultdict
from collections.abc import Hashable
from xml.etree.ElementTree import Element, ParseError

from mmvis.base.errors import MmvisError, listing
from mmvis.base.logs import progress_bar
from mmvis.formats.clips import (
    Clip,
    Options,
    Source,
    require_one_class,
    whole_number,
)
from mmvis.formats.cvat.document import parse
from mmvis.formats.cvat.images import exported_frames, task_images
from mmvis.formats.cvat.shapes import (
    WITH_A_MASK,
    is_flat,
    is_outside,
    mask_of,
    prompt_of,
    shapes_of,
)
from mmvis.formats.cvat.tasks import CvatTask, read_tasks, skipped_frames
from mmvis.formats.names import video_name
from mmvis.formats.outlines import warn_of_flat_parts
from mmvis.formats.search import Search

log = logging.getLogger(__name__)


def read_cvat(source: Source, options: Options) -> list[Clip]:
    """Reads an export's XML file as a clip for each task."""
    require_one_class(source, options)
    try:
        root = parse(source.path)
        tasks = read_tasks(root)
    except (ParseError, ValueError) as error:
        raise MmvisError(f'{source}: {error}. Export it again as "CVAT for video 1.1".') from None
    tracks, known = defaultdict(list), {task.id for task in tasks}
    for track in root.findall("track"):
        task_id = track.get("task_id") if len(tasks) > 1 else tasks[0].id
        if task_id not in known:
            raise _track_fault(source, track, f"there is no task {task_id}")
        tracks[task_id].append(track)

    exported, search, clips = exported_frames(source, tasks, options), Search(options.frames), []
    for task in tasks:
        clips.append(clip := _empty_clip(source, task, tasks))
        clip.files = exported.get(task.id, {})
        _leave_out_deleted(clip, task, tracks[task.id])
        if task.size is None:
            footage = search.find(clip, alone=len(tasks) == 1)
            clip.files, clip.size = task_images(clip, task, footage), footage.size
        _add_tracks(clip, task, tracks[task.id], options.identity)
    warn_of_flat_parts(source, sum(map(is_flat, root.iterfind("track/polygon"))))
    return clips


def _empty_clip(source: Source, task: CvatTask, tasks: list[CvatTask]) -> Clip:
    names, path = [*task.names], source.path
    if len(tasks) == 1:
        names.append(video_name(path.parent) if path.stem == "annotations" else path.stem)
    elif task.size is None and sum(other.subset == task.subset for other in tasks) == 1:
        names.append(task.subset)  # Its images are exported into a folder of that name.
    name, *aliases = [*filter(None, names)] or [f"task {task.id}"]
    size = task.size or (0, 0)
    return Clip(
        name,
        source,
        size,
        task.frames,
        task.labels,
        aliases=aliases,
        first_frame=0,
        subset=task.subset,
    )


def _leave_out_deleted(clip: Clip, task: CvatTask, tracks: list[Element]) -> None:
    """Leaves out the frames that were deleted in CVAT.

    CVAT does not list deleted frames. Tracks skip them, and they have no exported image.
    """
    timelines = []
    for track in tracks:
        try:
            timelines.append(task.timeline(track))
        except ValueError as error:
            raise _track_fault(clip.source, track, error) from None
    shown = {frame for timeline in timelines for frame, outside in timeline if not outside}
    skipped = skipped_frames(task.frames, timelines)
    if unfinished := sorted(skipped & shown):
        log.warning(
            "%s: a track of %s has no shape in frames %s, though it is not outside there. Its "
            "object will teach background in them. CVAT fills such gaps when it exports.",
            clip.source,
            clip.name,
            listing(unfinished),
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


def _add_tracks(clip: Clip, task: CvatTask, tracks: list[Element], rule: str | None) -> None:
    with progress_bar(f"Reading {clip.name}", len(tracks), "track") as bar:
        for track in tracks:
            try:
                _add_track(clip, task, track, rule)
            except ValueError as error:
                raise _track_fault(clip.source, track, error) from None
            bar.update()


def _add_track(clip: Clip, task: CvatTask, track: Element, rule: str | None) -> None:
    visible = [shape for shape in shapes_of(track) if not is_outside(shape)]
    if not (label := track.get("label", "").strip()):
        raise ValueError("it has no label")
    for shape in visible:
        try:
            prompt = prompt_of(shape)
            if not prompt and shape.tag not in WITH_A_MASK:
                clip.add_line(task.frame(shape), label)
                continue
            identity = _identity(track, shape, rule, plain=len(visible) == 1)
            shown = identity.removeprefix(f"{label} ") if isinstance(identity, str) else None
            if prompt:
                clip.prompt(identity, label, task.frame(shape), prompt, shown)
            else:
                clip.add(identity, label, task.frame(shape), mask_of(shape, clip.size), shown)
        except ValueError as error:
            raise ValueError(f"in frame {shape.get('frame')}, {error}") from None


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


def _track_fault(source: Source, track: Element, cause: object) -> MmvisError:
    return MmvisError(f"{source}, track {track.get('id')}: {cause}. Correct or remove this track.")
