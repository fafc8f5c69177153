"""Computes appearance features, which are the same wherever an object is and however it points."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mmvis.masks import rle
from mmvis.tracking.boxes import Floats

_SAMPLES, _SECTIONS = 384, 6  # pixels of a mask; parts of a body, of equal area, along its axis
# Evenly spread, but out of step with the mask's columns.
_SHARES = (np.arange(_SAMPLES) + np.arange(_SAMPLES) * 0.618034 % 1) / _SAMPLES
_QUANTILES = (np.array([0.05, 0.25, 0.5, 0.75, 0.95]) * _SAMPLES).astype(int)

CENTRE, LOG_AREA, APPEARANCE = slice(0, 2), 2, slice(2, None)
HUE = slice(4, 6)  # of the features. Unlike the rest, any part of a body shows it, in any light.
WIDTH = 8 + len(_QUANTILES) + 2 * _SECTIONS


def describe(image: NDArray[np.uint8], masks: Sequence[rle.Rle]) -> NDArray[np.float32]:
    """Returns [masks, WIDTH]: each mask's centre and then its features, or NaN if it is empty.

    The features are the size, the colour, the spread of brightness, and the body's width and
    brightness from its thick end to its thin one. Only the mask's own pixels count, or the
    background would be learnt.
    """
    descriptors = np.full((len(masks), WIDTH), np.nan, np.float32)
    if not masks:
        return descriptors
    height, width = image.shape[:2]
    boundaries, bounds = rle.from_texts([mask["counts"] for mask in masks], height, width)
    before = np.concatenate(
        ([0], (boundaries[1::2] - boundaries[0::2]).cumsum())
    )  # pixels, at each run
    areas = np.diff(before[bounds // 2])
    filled = areas > 0
    ranks = before[bounds[:-1] // 2][filled, None] + (areas[filled, None] * _SHARES).astype(int)
    runs = before.searchsorted(ranks, "right") - 1
    x, y = np.divmod((boundaries[2 * runs] + ranks - before[runs]) % (height * width), height)
    colours = image[y, x].astype(np.float32)
    descriptors[filled] = _described(x + 1j * y, colours, areas[filled])
    return descriptors


def _described(points: NDArray[np.complex128], colours: Floats, areas: NDArray[np.int64]) -> Floats:
    centres = points.mean(1)
    body = points - centres[:, None]
    body *= np.exp(-0.5j * np.angle((body * body).sum(1, keepdims=True)))
    along = body.real * np.copysign(1, (body.real * body.real * body.real).sum(1, keepdims=True))
    rows, order = np.arange(len(body))[:, None], along.argsort(1)
    blue, green, red = np.log(colours + 16).transpose(2, 0, 1)
    grey, sections = (blue + green + red) / 3, (len(body), _SECTIONS, _SAMPLES // _SECTIONS)
    brightness = grey.mean(1, keepdims=True)
    return np.column_stack(
        [
            centres.real,
            centres.imag,
            np.log(areas),
            np.log1p(along.std(1)),
            np.log1p(body.imag.std(1)),
            brightness,
            (blue - green).mean(1),
            (red - green).mean(1),
            np.sort(grey, 1)[:, _QUANTILES] - brightness,
            np.log1p(body.imag[rows, order].reshape(sections).std(2)),
            grey[rows, order].reshape(sections).mean(2) - brightness,
        ]
    )
