"""Chooses the settings of `finetune` that follow from the objects' size, motion and orientation."""

import logging
import math
from collections import Counter

import numpy as np

from mmvis.base.errors import counted
from mmvis.config import Config
from mmvis.config.schema import RcnnConfig
from mmvis.data.batch import CANVAS_STEP
from mmvis.labels.annotations import Annotations
from mmvis.labels.sizes import (
    Bounds,
    fitted_bounds,
    largest_input,
    least_bounds,
    longest_side,
    scaled,
    small_side,
    warn_of_small_objects,
)

log = logging.getLogger(__name__)

_STEP_GROWTH = 2  # A batch has at most so many times the config's pixels.
_FAR_FRAMES = 5  # YouTube-VIS labels every fifth.
_USUAL_GAP = 4
_FEW_FRAMES = 100
_ONE_WAY = 10  # tall boxes for each wide one, or the reverse
_CROP_ZOOMS, _CROP_SIDES = (0.85, 1.15), (128, 320)
_CONTACTS = 0.8


def size_settings(config: Config, labels: Annotations, size: Bounds | None) -> dict[str, object]:
    """Returns the image scales and the batch size for this input size, or for the objects' size."""
    data, scales = config.data, config.data.train.scales
    usual = max(scales, key=math.prod)
    bounds = size or fitted_bounds(labels, usual)
    growth = math.prod(largest_input(labels, bounds)) / math.prod(usual)
    batch = min(max(int(data.imgs_per_gpu * _STEP_GROWTH / growth), 1), data.imgs_per_gpu)
    while data.imgs_per_gpu % batch:  # It must divide a step too.
        batch -= 1
    settings: dict[str, object] = {"data.imgs_per_gpu": batch} | {
        f"data.{name}.img_scale": getattr(data, name).img_scale for name in ("train", "val", "test")
    }
    if bounds != usual:
        settings["data.train.img_scale"] = [scaled(bounds, short / usual[1]) for _, short in scales]
    # A recipe may track at a larger size than it trains at.
    if size or (bounds != usual and bounds[1] > data.test.scales[0][1]):
        settings |= {"data.val.img_scale": bounds, "data.test.img_scale": bounds}
    return settings


def crop_settings(config: Config, labels: Annotations, size: Bounds | None) -> dict[str, object]:
    """Returns the scales and the crops' side for this input size, or for the least that will do.

    The batch stays as it is, since a step costs the same however large the frames are.
    """
    bounds = size or least_bounds(labels)
    sides = 2 * longest_side(labels, bounds), *_CROP_SIDES
    return {
        "data.train.img_scale": [scaled(bounds, zoom) for zoom in _CROP_ZOOMS],
        "data.train.crop_side": math.ceil(np.median(sides) / CANVAS_STEP - 0.25) * CANVAS_STEP,
        "data.val.img_scale": bounds,
        "data.test.img_scale": bounds,
    }


def contact_settings(config: Config, labels: Annotations) -> dict[str, object]:
    """Returns the share of the pairs with pasted contacts, which is 0 if no objects can meet."""
    if not isinstance(config, RcnnConfig):
        return {}
    return {"data.train.contacts": _CONTACTS if max(labels.most_alike(), default=0) > 1 else 0}


def motion_settings(config: Config, labels: Annotations) -> dict[str, object]:
    """Returns the clips' largest gap, which is 0 if most labelled frames lie far apart.

    No network can follow an object between such frames, so a clip is then made from one frame.
    """
    if not (clips := config.data.train.clips):
        return {}
    gaps, jumps = [np.empty(0)], [np.empty(0)]
    for video in labels.videos:
        numbers = np.array(video.frame_numbers())
        for track in (track for track in video.tracks if not track.crowd):
            corners, sides = np.hsplit(track.visible_boxes, 2)
            moves = np.linalg.norm(np.diff(corners + sides / 2, axis=0), axis=1)
            gaps.append(np.diff(numbers[track.visible_frames]))
            jumps.append(moves / sides[1:].max(axis=1))
    far = (np.concatenate(gaps) > _FAR_FRAMES) & (np.concatenate(jumps) > 0.5)
    usual = clips.max_gap or _USUAL_GAP  # An earlier round may have had only clicks.
    return {"data.train.clips.max_gap": 0 if 2 * far.sum() > len(far) else usual}


def turning_settings(config: Config, labels: Annotations) -> dict[str, object]:
    """Returns whether to rotate and flip frames, as few frames show few orientations.

    They are not if a class keeps one orientation, as people and cars do in a view from the side.
    """
    wide, tall = Counter[int](), Counter[int]()  # boxes, by class
    for track in (track for track in labels.tracks if not track.crowd):
        widths, heights = track.visible_boxes[:, 2:].T
        wide[track.category_id] += int((widths > heights).sum())
        tall[track.category_id] += int((widths < heights).sum())
    counts = (sorted([wide[category], tall[category]]) for category in wide)
    one_way = any(usual >= _ONE_WAY * max(rare, 1) for rare, usual in counts)
    few = sum(len(video.file_names) for video in labels.videos) <= _FEW_FRAMES
    helps = few or config.data.train.crop_side is not None  # The small model starts from nothing.
    return {"data.train.overhead": config.data.train.overhead or (helps and not one_way)}


def explain(config: Config, labels: Annotations) -> None:
    """Logs the settings that were chosen, and warns if the objects are too small."""
    [bounds], data = config.data.test.scales, config.data
    log.info(
        "The input size is %dx%d (--size), at which three in four masks cover %dx%d pixels or "
        "more. A batch has %s.",
        *largest_input(labels, bounds),
        *[small_side(labels, bounds)] * 2,
        counted(data.imgs_per_gpu, "sample"),
    )
    log.info(
        "The model will find up to %s in a frame. The fullest labelled one has %d.",
        counted(config.test_cfg.detection.max_per_img, "object"),
        labels.most_objects(),
    )
    if data.train.clips and not data.train.clips.max_gap:
        log.info("The labelled frames lie too far apart to be clips, so each is panned over alone.")
    if data.train.contacts:
        log.info("Copies of the objects are pasted against others, to teach it their contacts.")
    if data.train.overhead:
        log.info(
            "Frames are turned every way, as suits a camera that looks down. If up and down "
            "matter, add --cfg-options data.train.overhead=False"
        )
    warn_of_small_objects(labels, bounds)
