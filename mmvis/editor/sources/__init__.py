"""What `mmvis label` can open: footage, a label file, or a folder of tracks."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from mmvis.base.errors import MmvisError
from mmvis.base.names import as_text
from mmvis.base.paths import LABELS
from mmvis.editor.document import Document, Object
from mmvis.editor.rows import Origin
from mmvis.editor.sources.base import Source, Video
from mmvis.editor.sources.tracks import tracks_source
from mmvis.formats.tracks_folder import tracks_folder
from mmvis.labels.annotations import Video as LabelledVideo
from mmvis.labels.dataset import Dataset, open_dataset
from mmvis.pipelines.sources import find_sources
from mmvis.video.footage import Footage

_OTHER_LABELS = (".xml", ".zip", ".txt", ".csv")


def place_of(path: Path) -> Path:
    """The file or folder that stands for the source, whichever of its names was given."""
    if not path.exists():
        raise MmvisError(f"There is no file or folder {path}.")
    return tracks_folder(path) or (path.parent if path.name == LABELS else path)


def open_source(path: Path, frames: Path | None = None) -> Source:
    """`frames` is the image root of a label file, or the footage of tracks."""
    if folder := tracks_folder(place_of(path)):
        return tracks_source(folder, frames)
    if (path / LABELS).is_file() or path.suffix.lower() == ".json":
        file = path / LABELS if path.is_dir() else path
        return _labels(open_dataset(str(file), str(frames or "")))
    if path.is_file() and path.suffix.lower() in _OTHER_LABELS:
        raise MmvisError(f"To open {path}, convert it first: mmvis convert {path} OUT")
    found = find_sources([path]).items()
    return Source(
        "footage", path, [Video(_title(x[0], path), key, _giving(x[0])) for key, x in found]
    )


def _giving(footage: Footage) -> Callable[[], Footage]:
    return lambda: footage


def _title(footage: Footage, root: Path) -> str:
    inside = root.is_dir() and footage.path != root
    return as_text(footage.path.relative_to(root) if inside else root.resolve().name)


def _labels(dataset: Dataset) -> Source:
    annotations = dataset.annotations
    names = Counter(video.name for video in annotations.videos)
    titled = {x.name if names[x.name] == 1 else f"{x.name} ({x.id})": x for x in annotations.videos}

    def fill(video: LabelledVideo, document: Document) -> None:
        document.set_checked(range(len(video.file_names)), True)
        for key, track in enumerate(video.tracks, 1):
            name = "" if str(track.shown_id) == str(key) else str(track.shown_id)
            category = annotations.categories[track.category_id]
            document.set_object(key, Object(category, name, track.crowd))
            origin = Origin.ADOPTED if track.model_labelled else Origin.DRAWN
            for frame, mask in track.masks.items():
                document.set_mask(key, frame, video.boundaries(mask), origin)

    stamp = f"{annotations.size} {annotations.checksum}"
    videos = [
        Video(
            title,
            f"{stamp} {title}",
            _giving(dataset.footage(x)),
            partial(fill, x),
            picture=x.picture,
        )
        for title, x in titled.items()
    ]
    return Source("labels", annotations.path, videos)
