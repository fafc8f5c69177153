"""Opens the sets that a run trains on, and gives pictures the classes of the videos."""

import logging
from dataclasses import replace

from mmvis.base.errors import MmvisError, listing
from mmvis.checkpoint.classes import map_classes
from mmvis.config.schema import TrainSplitConfig
from mmvis.data.videos import class_names
from mmvis.labels.dataset import Dataset, open_dataset
from mmvis.labels.layouts import find_annotations

log = logging.getLogger(__name__)

_WITHOUT_PICTURES = (
    "This config also trains on pictures. Put them there, or add --cfg-options "
    "data.train.pictures.ann_file=FILE, or =None to do without."
)


def open_training_sets(split: TrainSplitConfig) -> list[Dataset]:
    """Opens every data set of the training split, with the classes joined by name."""
    require_training_sets(split)
    datasets = [
        open_dataset(file, root, None if file == split.pictures.ann_file else split.reader)
        for file, root in split.sources
    ]
    return join_classes(datasets, split.pictures.add_classes)


def require_training_sets(split: TrainSplitConfig) -> None:
    """Refuses if an annotation file of the training split is missing."""
    for file, _ in split.sources:
        if file == split.pictures.ann_file:
            find_annotations(file, _WITHOUT_PICTURES)
        elif not split.reader:
            find_annotations(file)


def join_classes(datasets: list[Dataset], add: bool) -> list[Dataset]:
    """Renames the pictures' classes to the videos', so that COCO's car is YouTube-VIS's sedan.

    Without `add`, the other classes' objects are dropped, and the pictures that had only those.
    """
    names = class_names([each for each in datasets if not each.annotations.pictures])
    return [_joined(x, names, add) if names and x.annotations.pictures else x for x in datasets]


def _joined(dataset: Dataset, names: list[str], add: bool) -> Dataset:
    labels = dataset.annotations
    rows = zip(labels.categories, map_classes([*labels.categories.values()], names), strict=True)
    shared = {id_: names[row] for id_, row in rows if row >= 0}
    if not shared and not add:
        raise MmvisError(
            f"{labels.path} has none of the videos' classes ({listing(names)}). Rename its "
            "categories, or set data.train.pictures.add_classes=True."
        )
    others = [name for id_, name in labels.categories.items() if id_ not in shared]
    if others:
        fate = "added" if add else "left out"
        log.info("%s: classes that the videos lack are %s: %s", labels.path, fate, listing(others))
    if add:
        return replace(dataset, annotations=replace(labels, categories=labels.categories | shared))
    pictures = [
        replace(picture, tracks=kept)
        for picture in labels.videos
        if (kept := [track for track in picture.tracks if track.category_id in shared])
        or not picture.tracks
    ]
    return replace(dataset, annotations=replace(labels, videos=pictures, categories=shared))
