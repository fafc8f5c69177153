"""Classifies RoIs and refines their boxes (Girshick, ICCV 2015).

Shapes: B images, R RoIs, C channels, K classes, D detections of an image (a capacity).
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmvis.config.geometry import Geometry
from mmvis.config.rcnn import DetectionConfig
from mmvis.data.batch import Batch
from mmvis.model.layers import initialise, linear_stack, masked_mean, masked_sum, take
from mmvis.model.network import ClassLayer
from mmvis.model.rcnn.boxes import BoxCoder, sides, to_frame
from mmvis.model.rcnn.rois import Rois
from mmvis.model.rcnn.rpn import Proposals
from mmvis.ops.detect import MOST_BOXES, best_objects
from mmvis.ops.nms import nms

_LEAST_SIDE = 1e-2


class BoxOutput(NamedTuple):
    """Holds the box head's class logits and box deltas for each RoI."""

    logits: Tensor  # [B, R, K + 1]
    deltas: Tensor  # [B, R, K, 4]


class Objects(NamedTuple):
    """Holds the best boxes of each image, after NMS and before their masks are predicted."""

    boxes: Tensor  # [B, D, 4], in the network's pixels
    scores: Tensor  # [B, D], zero for padding
    labels: Tensor  # [B, D]
    class_scores: Tensor  # [B, D, K], of the proposal that each came from


class BoxHead(nn.Module):
    """Gives each RoI a score for each class and the background, and a closer box for each class.

    Args:
        channels: the number of channels of the pooled features.
        roi_size: the side of the pooled features.
        classes: the number of classes, without the background.
        geometry: the pixel conventions of the weights.
        num_fcs: the number of hidden linear layers.
        fc_out_channels: their width.
        target_means: what is subtracted from the true deltas.
        target_stds: what they are then divided by.
    """

    def __init__(
        self,
        channels: int,
        roi_size: int,
        classes: int,
        geometry: Geometry,
        num_fcs: int,
        fc_out_channels: int,
        target_means: Sequence[float] = (0.0, 0.0, 0.0, 0.0),
        target_stds: Sequence[float] = (0.1, 0.1, 0.2, 0.2),
    ) -> None:
        super().__init__()
        self.classes, self.geometry = classes, geometry
        self.coder = BoxCoder(target_means, target_stds, geometry)
        self.fcs = linear_stack(channels * roi_size**2, fc_out_channels, num_fcs)
        self.classifier = nn.Linear(fc_out_channels, classes + 1)
        self.regressor = nn.Linear(fc_out_channels, 4 * classes)
        self.by_class = {"classifier": ClassLayer(background=True), "regressor": ClassLayer(4)}
        initialise(self.fcs, "xavier")
        initialise(self.classifier, 0.01)
        initialise(self.regressor, 0.001)

    def forward(self, features: Tensor) -> BoxOutput:
        """Returns the logits and deltas for pooled `features` [B, R, C, roi_size, roi_size]."""
        x = features.flatten(2)
        for fc in self.fcs:
            x = fc(x).relu()
        return BoxOutput(self.classifier(x).float(), self.regressor(x).unflatten(2, (-1, 4)))

    def losses(
        self, output: BoxOutput, rois: Rois, batch: Batch, pos_weight: float
    ) -> dict[str, Tensor]:
        """Returns loss_cls, loss_reg and the accuracy of the `output` for a batch's `rois`.

        A `pos_weight` above zero weights the positive RoIs in loss_cls.
        """
        drawn = rois.assignment
        true_labels = rois.lookup(batch.labels).clamp(min=0)
        labels = true_labels.where(drawn.positive, self.classes)
        entropy = F.cross_entropy(output.logits.flatten(0, 1), labels.flatten(), reduction="none")
        deltas = (
            take(output.deltas.flatten(0, 1), true_labels.view(-1, 1)).view_as(rois.boxes).float()
        )
        targets = self.coder.encode(rois.lookup(batch.boxes), rois.boxes)
        errors = F.smooth_l1_loss(deltas, targets, reduction="none").sum(2)
        count = drawn.used.sum().clamp(min=1)
        return {
            "loss_cls": (entropy.view_as(labels) * drawn.weights(pos_weight)).sum() / count,
            "acc": masked_mean(100.0 * (output.logits.argmax(2) == labels), drawn.used),
            "loss_reg": masked_sum(errors, drawn.positive) / count,
        }

    def detect(
        self,
        output: BoxOutput,
        proposals: Proposals,
        sizes: Tensor,
        scales: Tensor,
        config: DetectionConfig,
    ) -> Objects:
        """Returns the best boxes of all classes, after NMS within each class.

        NMS is done in the frames' pixels, before they were resized by `scales` [B, 2] to `sizes`
        [B, 2].
        """
        if not sizes.is_cuda or max(proposals.valid.shape[1], config.max_per_img) > MOST_BOXES:
            return self.detect_plainly(output, proposals, sizes, scales, config)
        given = (output.logits.softmax(2), output.deltas, *proposals, sizes, scales)
        return Objects(*best_objects(*given, self.coder.for_kernels(), _LEAST_SIDE, config))

    def detect_plainly(
        self,
        output: BoxOutput,
        proposals: Proposals,
        sizes: Tensor,
        scales: Tensor,
        config: DetectionConfig,
    ) -> Objects:
        """Does the work of `detect` in plain PyTorch, for a CPU and for very many boxes."""
        boxes = self.coder.decode(output.deltas, proposals.boxes[:, :, None], sizes[:, None, None])
        usable = proposals.valid[..., None] & (sides(boxes).amin(-1) >= _LEAST_SIDE)
        class_scores = output.logits.softmax(2)[..., :-1].where(usable, 0)

        scores, order = class_scores.transpose(1, 2).sort(dim=2, descending=True, stable=True)
        boxes = boxes.transpose(1, 2).take_along_dim(order[..., None], 2)  # [B, K, R, 4]
        in_frame = to_frame(boxes, scales[:, None, None], self.geometry)
        keep = nms(in_frame, scores > config.score_thr, config.nms.iou_thr)

        scores = scores.where(keep, 0).flatten(1)
        _, rows = scores.topk(min(config.max_per_img, scores.shape[1]))
        # If none had to be cut, the original lists them by class, and track ids follow this order.
        cut = keep.sum((1, 2))[:, None] > config.max_per_img
        rows = torch.where(cut, rows, rows.sort(1).values)
        boxes, origins = take(boxes.flatten(1, 2), rows), take(order.flatten(1), rows)
        labels = rows // keep.shape[2]
        return Objects(boxes, take(scores, rows), labels, take(class_scores, origins))
