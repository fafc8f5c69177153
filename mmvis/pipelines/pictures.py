"""Draws the tracks for `mmvis test --show`: each frame that has an object, and an overview."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from mmvis.base.outputs import Claim, claim
from mmvis.drawing.overlay import Mark, draw, marks_of, save_image
from mmvis.evaluation.results import Results
from mmvis.labels.annotations import Video
from mmvis.labels.dataset import Dataset
from mmvis.labels.scenes import Figure, Scene, contact_sheet, scene_of
from mmvis.tracking.results import LinkedVideo
from mmvis.video.footage import Footage
from mmvis.video.frames import BadFrames

OVERVIEW = "tracks.jpg"
_LEAST_SCORE = 0.1
_OVERVIEW_VIDEOS = 6


def claim_pictures(folder: Path, dataset: Dataset) -> AbstractContextManager[Claim]:
    """Reserves the folder's outputs for this run, and refuses any that would replace a frame."""
    names = [OVERVIEW, *map(str, range(len(dataset.annotations.videos)))]
    files = (name for video in dataset.annotations.videos for name in video.file_names)
    return claim(folder, names, "--save_path", map(dataset.image_root.joinpath, files))


def write_pictures(
    outputs: Claim, dataset: Dataset, results: Results, tracked: Sequence[LinkedVideo] | None
) -> None:
    """Writes VIDEO/FRAME.png by positions, of the `tracked` detections or else of the results."""
    if tracked is None:
        footage = map(dataset.footage, dataset.annotations.videos)
        scenes = result_scenes(results, footage, _LEAST_SCORE)
    else:
        scenes = [_scene(video, dataset) for video in tracked]
    bad_frames = BadFrames(limit=sum(len(scene.video.file_names) for scene in scenes))
    for position, scene in enumerate(scenes):
        with outputs.writing(str(position)) as folder:
            folder.mkdir()
            for lazy in scene.footage.frames():
                if marks := scene.marks(lazy.number):
                    frame = dataset.image_root / scene.video.file_names[lazy.number]
                    with bad_frames.skipping(frame):
                        save_image(folder / f"{lazy.number}.png", draw(lazy.load(), marks))
    if (overview := contact_sheet(scenes, _OVERVIEW_VIDEOS)) is not None:
        with outputs.writing(OVERVIEW) as path:
            save_image(path, overview)


def result_scenes(results: Results, footage: Iterable[Footage], min_score: float) -> list[Scene]:
    """Returns a scene to draw for each video, with its tracks of at least `min_score`."""
    rows = {video.id: sorted(found) for video, found in results.by_video()}
    ids, names = results.track_ids(), results.annotations.categories
    chosen = results.tracks_from(min_score)

    def figures(video: Video) -> Iterator[Figure]:
        for row in rows[video.id]:
            if chosen[row]:
                category = results.records[row].category_id
                text = (
                    f"{names.get(category, category)} {ids[row]} ({results.track_score(row):.2f})"
                )
                yield Figure(ids[row], text, results.masks(row, video))

    pairs = zip(results.annotations.videos, footage, strict=True)
    return [scene_of(video, frames, figures(video)) for video, frames in pairs]


def _scene(tracked: LinkedVideo, dataset: Dataset) -> Scene:
    names = list(dataset.annotations.categories.values())

    def marks(frame: int) -> list[Mark]:
        found = tracked.frames[frame].select(tracked.frames[frame].scores > _LEAST_SCORE)
        return marks_of(found, [names[label] for label in found.labels.tolist()])

    return Scene(tracked.video, dataset.footage(tracked.video), marks)
