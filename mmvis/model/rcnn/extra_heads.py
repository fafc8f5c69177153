"""Declares the interface of an extra head, and what such a head is given.

Shapes: B images, R regions of an image (a capacity), C channels, M a mask's side.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from torch import Tensor


class Regions(NamedTuple):
    """Holds each image's regions: positive RoIs in training, and detections at test.

    The mask head and the extra heads are given one. The comments give the fields' shapes.
    """

    valid: Tensor  # [B, R], false for padding
    boxes: Tensor  # [B, R, 4], in the pixels of the resized image
    labels: Tensor  # [B, R]: the true class in training, and the detected one at test
    features: Tensor  # [B, R, C, M / 2, M / 2], which the mask head was given
    mask_logits: Tensor  # [B, R, M, M]
    embeddings: Tensor  # [B, R, width], of the match head
    pyramid: Sequence[Tensor]  # the neck's four maps


class Targets(NamedTuple):
    """Holds the ground truth of each of the `Regions`. The comments give the fields' shapes."""

    boxes: Tensor  # [B, R, 4], of its object
    masks: Tensor  # [B, R, M, M] of 0 and 1: its object's mask within the region's box


class ExtraHead(Protocol):
    """Adds losses to MaskTrack R-CNN. It is an nn.Module that `model.extra_heads` names.

    If it also has `refine(regions, detections) -> Detections`, it can change what is detected.
    """

    def losses(self, regions: Regions, targets: Targets) -> dict[str, Tensor]:
        """Computes the head's losses.

        Args:
            regions: the RoIs that training has matched with an object.
            targets: the true box and mask of each.

        Returns:
            Scalars by name, with the same names each time. All are logged, and those whose names
            start with "loss" are trained.
        """
