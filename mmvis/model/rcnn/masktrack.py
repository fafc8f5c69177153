"""Assembles MaskTrack R-CNN, which computes the losses of pairs and the detections of frames.

Shapes: B images, C channels, H and W the canvas's height and width.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from mmvis.base.errors import MmvisError
from mmvis.config.geometry import Geometry
from mmvis.config.rcnn import InferenceConfig, TrainConfig
from mmvis.data.batch import Batch
from mmvis.model.layers import Normaliser
from mmvis.model.network import Detections, Network, Past
from mmvis.model.rcnn.box_head import BoxHead
from mmvis.model.rcnn.boxes import to_frame
from mmvis.model.rcnn.duplicates import covered_share
from mmvis.model.rcnn.extra_heads import Reference, Regions, Targets
from mmvis.model.rcnn.mask_head import MaskHead
from mmvis.model.rcnn.rois import RoiPooler, Rois, sample_rois
from mmvis.model.rcnn.rpn import RPN
from mmvis.model.rcnn.track_head import TrackHead
from mmvis.ops.roi_kernels import split_pyramid
from mmvis.ops.streams import fork


class Parts(NamedTuple):
    """Holds the network's modules in the order of use. Checkpoints name their tensors by these."""

    normalise: Normaliser
    backbone: nn.Module
    fpn: nn.Module  # the neck
    rpn: RPN
    box_pooler: RoiPooler
    box_head: BoxHead
    track_head: TrackHead
    mask_pooler: RoiPooler
    mask_head: MaskHead
    extra_heads: nn.ModuleDict


class MaskTrackRCNN(Network):
    """Adds a match head to Mask R-CNN. Training pads frames to multiples of `size_divisor`."""

    optional_parts = ("track_head",)

    def __init__(
        self,
        parts: Parts,
        classes: Sequence[str],
        geometry: Geometry,
        train: TrainConfig,
        test: InferenceConfig,
        size_divisor: int,
    ) -> None:
        super().__init__()
        self.normalise, self.backbone, self.fpn = parts.normalise, parts.backbone, parts.fpn
        self.rpn, self.box_pooler, self.box_head = parts.rpn, parts.box_pooler, parts.box_head
        self.track_head = parts.track_head
        self.mask_pooler, self.mask_head = parts.mask_pooler, parts.mask_head
        self.extra_heads: Any = parts.extra_heads
        self.classes, self.geometry = list(classes), geometry
        self.train_cfg, self.test_cfg, self.size_divisor = train, test, size_divisor
        self.selection, self.mask_threshold = test.rcnn, test.rcnn.mask_thr_binary
        self.proposing = test.rpn  # how `detect` chooses its proposals

    def make_room(self, objects: int) -> None:
        """Lets `detect` find up to this many objects in a frame, with enough proposals for them."""
        super().make_room(objects)
        self.proposing = self.test_cfg.rpn.enough_for(objects)

    def pyramid(self, images: Tensor, sizes: Tensor) -> list[Tensor]:
        """Returns P2..P5, each [B, C, H / stride, W / stride], of BGR uint8 [B, H, W, 3]."""
        maps = self.fpn(self.backbone(self.normalise(images, sizes)))
        return [level.to(maps[0].dtype) for level in maps]  # A neck may leave some in fp32.

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Returns the losses of all heads for a batch of pairs. On a GPU, some run side by side."""
        train = self.train_cfg
        pyramid = self.pyramid(batch.images, batch.sizes.repeat(2, 1))
        key, reference = split_pyramid(pyramid, 2)

        anchors = self.rpn(key)
        rpn_terms = fork(self.rpn.losses, key, anchors, batch, train.rpn, self.size_divisor)
        proposals = self.rpn.propose(anchors, batch.sizes, train.rpn_proposal or self.test_cfg.rpn)
        rois = sample_rois(proposals, batch, train.rcnn)
        features = self.box_pooler(key, rois.boxes, rois.assignment.used)
        box_terms = fork(self._box_losses, features, rois, batch)

        most = train.rcnn.sampler.max_positives
        positives = rois.first(most)
        matching = fork(self._match, features[:, :most], reference, positives, batch)
        valid, labels = positives.assignment.positive, positives.lookup(batch.labels).clamp(min=0)
        side = 2 * self.mask_pooler.bins
        true_masks = fork(self.mask_head.targets, positives, batch, side)
        mask_features = self.mask_pooler(key, positives.boxes, valid)
        logits = self.mask_head(mask_features, labels)
        masks = true_masks()
        if logits.shape[-1] != side:  # A user's head may give masks of another size.
            masks = self.mask_head.targets(positives, batch, logits.shape[-1])

        embeddings, theirs, match_terms = matching()
        regions = Regions(valid, positives.boxes, labels, mask_features, logits, embeddings, key)
        other = Reference(batch.has_reference, batch.reference_boxes, theirs, reference)
        objects = positives.assignment.objects
        targets = Targets(positives.lookup(batch.boxes), masks, objects, other, batch)
        region_terms = [
            head.losses(regions, targets) for head in (self.mask_head, *self.extra_heads.values())
        ]
        return _joined(rpn_terms(), box_terms(), match_terms, *region_terms)

    def _box_losses(self, features: Tensor, rois: Rois, batch: Batch) -> dict[str, Tensor]:
        output = self.box_head(features)
        return self.box_head.losses(output, rois, batch, self.train_cfg.rcnn.pos_weight)

    def _match(
        self, features: Tensor, reference: Sequence[Tensor], rois: Rois, batch: Batch
    ) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        """Returns the embeddings of the RoIs and of the reference objects, and the losses."""
        theirs = self.box_pooler(reference, batch.reference_boxes, batch.has_reference)
        both = self.track_head(torch.cat([features, theirs], 1))
        embeddings, references = both.split([features.shape[1], theirs.shape[1]], 1)
        contrast = self.train_cfg.rcnn.match_negatives == "batch"
        terms = self.track_head.losses(embeddings, references, rois, batch, contrast)
        return embeddings, references, terms

    @torch.no_grad()
    def detect(
        self, images: Tensor, sizes: Tensor, scales: Tensor, past: Past | None = None
    ) -> Detections:
        """Finds the objects in each frame, as `Network.detect` describes."""
        pyramid = self.pyramid(images, sizes)
        proposals = self.rpn.propose(self.rpn(pyramid), sizes, self.proposing)
        output = self.box_head(self.box_pooler(pyramid, *proposals))
        objects = self.box_head.detect(output, proposals, sizes, scales, self.selection)
        boxes, scores, labels, class_scores = objects

        kept = scores > 0
        embeddings = self.track_head(self.box_pooler(pyramid, boxes, kept))
        features = self.mask_pooler(pyramid, boxes, kept)
        logits = self.mask_head(features, labels)
        regions = Regions(kept, boxes, labels, features, logits, embeddings, pyramid)
        boxes = to_frame(boxes, scales[:, None], self.geometry)
        masks, mask_boxes = self.mask_head.place(logits.sigmoid(), boxes)
        if self.selection.max_covered < 1:
            covered = covered_share(objects, masks > self.mask_threshold, mask_boxes)
            kept = kept & (covered <= self.selection.max_covered)
        found = Detections(boxes, scores, labels, class_scores, embeddings, masks, mask_boxes, kept)
        for head in self.extra_heads.values():
            found = head.refine(regions, found) if hasattr(head, "refine") else found
        return found


def _joined(*heads: dict[str, Tensor]) -> dict[str, Tensor]:
    terms: dict[str, Tensor] = {}
    for name, term in (item for head in heads for item in head.items()):
        if name in terms:
            raise MmvisError(f"Two heads have a term named {name}. Rename it in yours.")
        terms[name] = term
    return terms
