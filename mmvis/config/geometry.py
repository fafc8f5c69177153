"""Defines the pixel conventions that a set of weights was trained under.

Boxes are continuous (x1, y1, x2, y2) everywhere in mmvis. The projects that publish Mask R-CNN
weights differ in the few numbers and switches below, and their weights lose accuracy under any
other project's.
"""

from typing import Literal

import msgspec
from msgspec.structs import replace

GeometryName = Literal["original", "mmdetection", "mmtracking", "torchvision"]


class Geometry(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
):
    """Holds one project's conventions for boxes, anchors, RoIAlign and masks."""

    # x2 and y2 are scaled and clipped as the index of a box's last pixel, by one factor for both
    # axes. Otherwise they are plain coordinates, and each axis has its own factor.
    inclusive: bool
    # Decoding limits how far a box shrinks, as it limits how far it grows.
    limit_shrinking: bool
    # The first anchor's centre, in strides.
    anchor_offset: float
    round_anchors: bool
    # Anchors step by canvas size // map size, which is under the stride on P6 of some canvases.
    fit_anchor_step: bool
    # RoIAlign: the coordinate of the first cell's value, and a box's least size, both in cells.
    roi_offset: float
    roi_min_size: float
    # RoIAlign takes one sample per cell, whatever the config's sample_num.
    roi_adaptive: bool
    # A mask fills its box cut to whole pixels, or the exact box with a border of zeros, or that
    # bordered box cut to whole pixels.
    paste: Literal["whole", "bordered", "bordered-whole"]
    bn_eps: float
    # The track head ends in a ReLU.
    rectify_embeddings: bool
    # Frames shrink as in Pillow, by a filter that is as wide as the step. Otherwise as in OpenCV.
    antialias: bool = False

    @property
    def name(self) -> str:
        """Returns the name of the preset that this equals but for `bn_eps`, or "custom"."""
        named = [*PRESETS.items(), ("videomt", VIDEOMT)]
        same = (k for k, preset in named if replace(preset, bn_eps=self.bn_eps) == self)
        return next(same, "custom")


ORIGINAL = Geometry(
    inclusive=True,
    limit_shrinking=True,
    anchor_offset=0.5,
    round_anchors=True,
    fit_anchor_step=False,
    roi_offset=0.0,
    roi_min_size=0.0,
    roi_adaptive=False,
    paste="whole",
    bn_eps=1e-5,
    rectify_embeddings=False,
)
MMDETECTION = replace(
    ORIGINAL,
    inclusive=False,
    anchor_offset=0.0,
    round_anchors=False,
    roi_offset=0.5,
    roi_adaptive=True,
    paste="bordered",
)
MMTRACKING = replace(MMDETECTION, rectify_embeddings=True)
TORCHVISION = replace(
    ORIGINAL,
    inclusive=False,
    limit_shrinking=False,
    anchor_offset=0.0,
    fit_anchor_step=True,
    roi_min_size=1.0,
    paste="bordered-whole",
)
VIDEOMT = replace(MMDETECTION, antialias=True)  # It has no anchors and no RoIs.

PRESETS: dict[GeometryName, Geometry] = {
    "original": ORIGINAL,
    "mmdetection": MMDETECTION,
    "mmtracking": MMTRACKING,
    "torchvision": TORCHVISION,
}
