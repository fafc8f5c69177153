"""Writes checked frames as the data set that `mmvis finetune` reads."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from mmvis.base.errors import MmvisError
from mmvis.base.logs import quiet
from mmvis.base.names import as_text, command
from mmvis.base.outputs import new_folder
from mmvis.base.paths import LABELS
from mmvis.drawing.overlay import save_image
from mmvis.editor.document import Snapshot
from mmvis.editor.outputs import ExportReport, next_folder
from mmvis.editor.project import Project
from mmvis.editor.rows import model_labelled
from mmvis.editor.selection import Choices, Selection
from mmvis.formats.clips import Clip, FrameKey, Options, Source
from mmvis.formats.youtube_vis.records import is_split
from mmvis.labels.conversion.matching import Match, origin_of
from mmvis.labels.conversion.writing import write_dataset
from mmvis.video.footage import VIDEO_SUFFIXES, FrameFolder


def export_labels(
    project: Project, choices: Choices | None = None, others: Sequence[Project] = ()
) -> ExportReport:
    """Writes the frames of a `Selection` with these arguments to a new folder among the edits."""
    selection = Selection(project, choices or Choices(), others)
    with next_folder(project, f"{_stem(project.out)}_labels") as folder:
        write_labels(selection, folder)
    commands = _next_commands(project, folder)
    return ExportReport(as_text(folder), selection.summary(), commands, selection.warnings(), {})


def write_labels(selection: Selection, folder: Path) -> None:
    """Writes the chosen frames as a data set, and refuses if they hold no mask."""
    if obstacle := selection.obstacle():
        raise MmvisError(obstacle)
    with new_folder(folder) as (draft, scratch), quiet():  # The log speaks of convert's flags.
        matches = [
            _match(x.project, x.video, _clip(*x), scratch / f".{position}")
            for position, x in enumerate(selection.videos)
        ]
        write_dataset(matches, draft, Options())


def _stem(out: Path) -> str:
    """Returns the name of the folder of edits, less the endings that say nothing of its source."""
    name = Path(out.resolve().name.removesuffix(".edits") or "edits")
    return name.stem if name.suffix.lower() in (*VIDEO_SUFFIXES, ".json") else name.name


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


def _clip(project: Project, id_: int, found: Snapshot, frames: list[int]) -> Clip:
    video, document = project.video(id_), project.document(id_)
    name = video.title if video.picture else video.footage.name
    clip = Clip(name, Source(project.source.path), video.size(), frames, pictures=video.picture)
    clip.origin = origin_of(video.footage)
    for number, rows in found.tracks.items():
        one = found.objects[number]
        for row in rows:
            boundaries = document.boundaries(row)
            clip.add(
                number, one.category, int(row["frame"]), boundaries, one.name or number, one.crowd
            )
        if number in clip.instances:
            clip.instances[number].model_labelled = bool(model_labelled(rows).any())
    return clip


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
