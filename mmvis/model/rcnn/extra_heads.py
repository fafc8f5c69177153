"""Declares the interface of an extra head, and what such a head is given.

Shapes: B images, R regions of an image (a capacity), C channels, M a mask's side, G objects of
an image (a capacity).
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from torch import Tensor

from mmvis.data.batch import Batch
from mmvis.model.layers import take


class Regions(NamedTuple):
    """Holds each image's regions: positive RoIs in training, and detections at test.

    The mask head and the extra heads are given one. There are B images with room for R regions
    each. The features have C channels, and a mask is M by M.

    Attributes:
        valid: [B, R], false for padding.
        boxes: [B, R, 4], in the pixels of the resized image.
        labels: [B, R], the true class in training, and the detected one at test.
        features: [B, R, C, M / 2, M / 2], which the mask head was given.
        mask_logits: [B, R, M, M], the mask head's output.
        embeddings: [B, R, width], the match head's output.
        pyramid: the neck's four maps.
    """

    valid: Tensor
    boxes: Tensor
    labels: Tensor
    features: Tensor
    mask_logits: Tensor
    embeddings: Tensor
    pyramid: Sequence[Tensor]


class Reference(NamedTuple):
    """Holds the true objects in each image's reference frame, another frame of the same video."""

    valid: Tensor  # [B, G], false for padding
    boxes: Tensor  # [B, G, 4]
    embeddings: Tensor  # [B, G, width], of the match head
    pyramid: Sequence[Tensor]  # the neck's four maps


class Targets(NamedTuple):
    """Holds the ground truth of each of the `Regions`, whose letters its shapes use.

    Attributes:
        boxes: [B, R, 4], the box of each region's object.
        masks: [B, R, M, M] of 0 and 1, that object's mask within the region's box.
        objects: [B, R], that object's row in the batch's `boxes` and `labels`.
        reference: the true objects in another frame of each video, padded to G. It has `valid` [B,
            G], `boxes` [B, G, 4], `embeddings` [B, G, width] and that frame's `pyramid`.
        batch: the whole batch.
    """

    boxes: Tensor
    masks: Tensor
    objects: Tensor
    reference: Reference
    batch: Batch

    @property
    def identities(self) -> Tensor:
        """Returns [B, R]: each object's row in `reference`, or one from G on if it is not there.

        Two regions of an image show the same object if, and only if, their identities are equal.
        """
        rows = take(self.batch.matches, self.objects) - 1
        return rows.where(rows >= 0, self.objects + self.reference.valid.shape[1])


class ExtraHead(Protocol):
    """Adds losses to MaskTrack R-CNN. It is an nn.Module that `model.extra_heads` names.

    If it also has `refine(regions, detections) -> Detections`, it can change what is detected.
    """

    def losses(self, regions: Regions, targets: Targets) -> dict[str, Tensor]:
        """Computes the head's losses.

        Args:
            regions: the RoIs that training has matched with an object.
            targets: the true box, mask and identity of each, and the reference frames.

        Returns:
            Scalars by name, with the same names each time. All are logged, and those whose names
            start with "loss" are trained.
        """
