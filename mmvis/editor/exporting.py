"""Writes checked frames as the data set that `mmvis finetune` reads."""

from contextlib import closing
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mmvis.base.errors import MmvisError, counted
from mmvis.base.logs import quiet
from mmvis.base.names import as_text
from mmvis.base.outputs import new_folder
from mmvis.base.paths import LABELS
from mmvis.drawing.overlay import save_image
from mmvis.editor.document import Snapshot
from mmvis.editor.outputs import ExportReport, command, next_folder
from mmvis.editor.project import Project
from mmvis.editor.rows import Rows, model_labelled, present
from mmvis.formats.clips import Clip, FrameKey, Options, Source
from mmvis.formats.youtube_vis.records import is_split
from mmvis.labels.conversion.matching import Match, origin_of
from mmvis.labels.conversion.writing import write_dataset
from mmvis.video.footage import FrameFolder


def export_labels(project: Project, unchecked: bool = False) -> ExportReport:
    """Writes the checked frames as a data set in a new folder, and reports on it.

    With `unchecked`, it also takes the other frames in which any object has a mask.
    """
    folder = next_folder(project.out, f"{project.out.resolve().name.split('.')[0]}_labels")
    clips, boxed = dict[int, Clip](), 0
    for id_ in project.videos:
        found = project.document(id_).snapshot()
        tracks = {number: rows[present(rows)] for number, rows in found.tracks.items()}
        wanted = np.union1d(found.checked, _frames(tracks, True) if unchecked else [])
        usable = np.setdiff1d(wanted, _frames(tracks, False)).astype(int)
        boxed += len(wanted) - len(usable)
        if len(usable):
            clips[id_] = _clip(project, id_, found._replace(tracks=tracks), usable.tolist())
    _require_objects(clips, boxed)
    with new_folder(folder) as (draft, scratch), quiet():  # Its log speaks of convert's flags.
        matches = [_match(project, id_, clip, scratch / f".{id_}") for id_, clip in clips.items()]
        write_dataset(matches, draft, Options())

    frames = sum(len(clip.frames) for clip in clips.values())
    masks = sum(len(one.masks) for clip in clips.values() for one in clip.instances.values())
    empty = frames - sum(len(clip.frames_with_objects()) for clip in clips.values())
    notes = {
        "Left out, for a box without a mask": boxed,
        "Without any object, so all background": empty,
    }
    warnings = [f"{note}: {counted(count, 'frame')}." for note, count in notes.items() if count]
    summary = f"{counted(masks, 'mask')} in {counted(frames, 'frame')}"
    return ExportReport(as_text(folder), summary, _next_commands(project, folder), warnings)


def _next_commands(project: Project, folder: Path) -> list[tuple[str, str]]:
    """Lists the commands that may follow an export, each with what it is for.

    Each export's tracks get a folder of their own, since edits rest on the earlier ones.
    """
    footage = project.source.path if project.source.kind == "footage" else "VIDEO"
    model, tracks = Path("work_dirs", folder.name, "latest.pth"), f"{folder.name}_tracks"
    stem, _, number = folder.name.rpartition("_")
    earlier = (folder.with_name(f"{stem}_{n}") for n in range(int(number) - 1, 0, -1))
    # Frames that the last model was trained on must not be held out now.
    keep = next((("--keep", export) for export in earlier if is_split(export)), ())
    return [
        ("To score the model, hold some frames out", command("split", folder / LABELS, *keep)),
        ("Train a model", command("finetune", folder)),
        (
            "Track with it. If there are always N animals, add --count N",
            command("track", model, footage, "--out", tracks),
        ),
        ("Correct the tracks", command("label", tracks)),
        (
            "Or take the labels to CVAT",
            command("convert", folder / LABELS, f"{folder.name}_cvat", "--to", "cvat"),
        ),
    ]


def _frames(tracks: dict[int, Rows], with_mask: bool) -> NDArray[np.int32]:
    """Returns the frames of all rows that have a mask, or of all that have only a box."""
    found = [rows["frame"][(rows["shape"] != 0) == with_mask] for rows in tracks.values()]
    return np.concatenate([np.zeros(0, np.int32), *found])


def _clip(project: Project, id_: int, found: Snapshot, frames: list[int]) -> Clip:
    video, document = project.video(id_), project.document(id_)
    name = video.title if video.picture else video.footage.name
    clip = Clip(name, Source(project.source.path), video.size(), frames, pictures=video.picture)
    clip.origin = origin_of(video.footage)
    for number, rows in found.tracks.items():
        one, rows = found.objects[number], rows[np.isin(rows["frame"], frames)]
        for row in rows:
            boundaries = document.boundaries(row)
            clip.add(
                number, one.category, int(row["frame"]), boundaries, one.name or number, one.crowd
            )
        if number in clip.instances:
            clip.instances[number].model_labelled = bool(model_labelled(rows).any())
    return clip


def _require_objects(clips: dict[int, Clip], boxed: int) -> None:
    if any(clip.instances for clip in clips.values()):
        return
    if boxed:
        raise MmvisError(
            "These tracks have boxes, but no masks. Click on each object in the checked frames, or "
            "track the video again."
        )
    raise MmvisError(
        "No checked frame has a mask yet. Where every object is right, mark the frame as checked."
    )


def _match(project: Project, id_: int, clip: Clip, scratch: Path) -> Match:
    """Pairs a clip with image files. A video is decoded as for the page, so that the masks fit."""
    with closing(project.new_reader(id_)) as frames:
        footage, files = frames.video.footage, []
        for frame in map(int, clip.frames):
            number = frames.numbers[frame]
            if isinstance(footage, FrameFolder):
                files.append(footage.files[footage.numbers.index(number)])
            else:
                files.append(scratch / f"{number:06d}.jpg")
                save_image(files[-1], frames[frame])
    positions: dict[FrameKey, int] = {frame: at for at, frame in enumerate(clip.frames)}
    return Match(clip, FrameFolder(files[0].parent, files, stated_size=clip.size), positions)
