"""Draws the random crop, scale, flips and colours of a training sample."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mmvis.config.schema import ClipsConfig, CropConfig, TrainSplitConfig
from mmvis.data.views import View, fit
from mmvis.drawing.overlay import LUMA
from mmvis.video.frames import Size

_OFF_CENTRE = 0.2  # of a crop's side
# This share of the crops is cut short, and so gets padding as whole frames do. A model that has
# never seen padding finds so many objects along it that they crowd the real ones out.
_PADDED, _MOST_CUT = 0.3, 0.25  # The second is a share of the side.


def draw_views(
    frame_size: Size, split: TrainSplitConfig, transposed: bool, rng: Generator
) -> tuple[View, View, float]:
    """Draws the key frame's view and the reference frame's, and returns them with their scale.

    The views differ only in where their windows lie, as if the camera had moved.
    """
    view, factor = _draw_view(frame_size, split, None, transposed, rng)
    corners, sides = [(0, 0), (0, 0)], view.window[2:]
    if split.least_crop < 1:
        corners = rng.integers(np.subtract(frame_size, sides), size=(2, 2), endpoint=True).tolist()
    key, reference = (view._replace(window=(x, y, *sides)) for x, y in corners)
    return key, reference, factor


def draw_crops(
    frame_size: Size,
    split: TrainSplitConfig,
    centres: NDArray[np.float64],
    transposed: bool,
    rng: Generator,
) -> tuple[View, View, float]:
    """Draws views as `draw_views` does, but only of a crop near each of the `centres` [2, 2]."""
    assert split.crop_side is not None
    view, factor = _draw_view(frame_size, split, None, transposed, rng)
    shares = 1 - rng.uniform(0, _MOST_CUT, 2) * (rng.random() < _PADDED)
    sides = (shares * split.crop_side / factor).round().clip(1, frame_size).astype(int)
    corners = centres - sides * rng.uniform(0.5 - _OFF_CENTRE, 0.5 + _OFF_CENTRE, (2, 2))
    width, height = (sides * factor).round().clip(1, split.crop_side).astype(int).tolist()
    view = view._replace(size=(height, width) if transposed else (width, height))
    key, reference = (
        view._replace(window=(x, y, *sides.tolist()))
        for x, y in corners.clip(0, frame_size - sides).astype(int).tolist()
    )
    return key, reference, factor


def draw_clip_views(
    frame_size: Size, split: TrainSplitConfig, clips: ClipsConfig, transposed: bool, rng: Generator
) -> list[View]:
    """Draws a view for each frame. The window pans by up to `clips.shift` of the room around it."""
    view, _ = _draw_view(frame_size, split, clips.crop, transposed, rng)
    sides = view.window[2:]
    start, target = rng.uniform(-0.5, np.subtract(frame_size, sides) + 0.5, (2, 2))
    corners = np.linspace(start, start + clips.shift * (target - start), clips.frames)
    return [view._replace(window=(x, y, *sides)) for x, y in corners.round().astype(int).tolist()]


def _draw_view(
    frame_size: Size,
    split: TrainSplitConfig,
    crop: CropConfig | None,
    transposed: bool,
    rng: Generator,
) -> tuple[View, float]:
    """Draws the view that a sample's frames share, placed at the top left, and its scale."""
    mirrored = bool(rng.random() < split.flip_ratio)
    (long, short), *more = scales = split.scales
    if more:
        long, short = rng.integers(np.min(scales, 0), np.max(scales, 0), endpoint=True).tolist()
    flipped = split.overhead and bool(rng.random() < 0.5)
    tint = _tint(split.colour_jitter, rng) if split.colour_jitter else None
    wanted = np.array(frame_size, float)
    if split.least_crop < 1:
        wanted *= rng.uniform(split.least_crop, 1)
    elif crop and rng.random() < crop.ratio:
        step = min(frame_size) / rng.choice(crop.short_sides)
        wanted = step * rng.uniform(min(crop.sides), max(crop.sides), 2)
    width, height = (max(round(x), 1) for x in np.minimum(wanted, frame_size).tolist())
    size, factor = fit((height, width) if transposed else (width, height), (long, short))
    return View((0, 0, width, height), size, mirrored, flipped, transposed, tint), factor


def jitter_boxes(
    boxes: NDArray[np.float64], shift: float, stretch: float, size: Size, rng: Generator
) -> NDArray[np.float64]:
    """Returns the boxes, randomly shifted and stretched by up to those shares of their sides."""
    sides = boxes[:, 2:] - boxes[:, :2]
    centres = boxes[:, :2] + sides * (0.5 + rng.uniform(-shift, shift, sides.shape))
    half = sides * rng.uniform(1 - stretch, 1 + stretch, sides.shape) / 2
    return np.hstack([(centres - half).clip(0, size), (centres + half).clip(0, size)])


def _tint(most: float, rng: Generator) -> NDArray[np.float32]:
    brightness, contrast, saturation = rng.uniform(1 - most, 1 + most, 3)
    mix = saturation * np.eye(3) + (1 - saturation) * np.array(LUMA)
    offset = np.full(3, 127.5 * (1 - contrast))
    return (brightness * np.column_stack([contrast * mix, offset])).astype(np.float32)
