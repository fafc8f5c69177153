"""Implements the region proposal network (Ren et al., NeurIPS 2015).

Shapes: B images, A anchors, R proposals, N sampled cells, C channels.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmvis.config.geometry import Geometry
from mmvis.config.rcnn import ProposalConfig, RpnTrainConfig
from mmvis.data.batch import Batch
from mmvis.model.layers import Conv, initialise, masked_sum, take
from mmvis.model.rcnn.anchors import Anchors
from mmvis.model.rcnn.boxes import BoxCoder, sides
from mmvis.model.rcnn.necks import STRIDES
from mmvis.model.rcnn.sampling import assign, outside_crowds, sample
from mmvis.ops.detect import MOST_BOXES, best_proposals
from mmvis.ops.nms import nms
from mmvis.ops.patches import gather_patches

_LEAST_SIDE = 1e-3


class RpnOutput(NamedTuple):
    """Holds the anchors, and the RPN's logit and deltas for each."""

    logits: Tensor  # [B, A]
    deltas: Tensor  # [B, A, 4]
    anchors: Tensor  # [A, 4]
    cells: Tensor  # [A, 3], as (column, row, level)
    counts: list[int]  # anchors of each level


class Proposals(NamedTuple):
    """Holds each image's proposals, padded to R."""

    boxes: Tensor  # [B, R, 4], by falling score
    valid: Tensor  # [B, R]


class RPN(nn.Module):
    """Scores each anchor as an object or not and fits it closer; the best become proposals.

    Args:
        channels: the number of channels of the neck's maps.
        geometry: the pixel conventions of the weights.
        feat_channels: the width of the hidden convolution.
        anchor_scales: the anchors' sides, in strides of their level.
        anchor_ratios: their heights over their widths.
        target_means: what is subtracted from the true deltas.
        target_stds: what they are then divided by.
    """

    def __init__(
        self,
        channels: int,
        geometry: Geometry,
        feat_channels: int,
        anchor_scales: Sequence[float],
        anchor_ratios: Sequence[float],
        target_means: Sequence[float] = (0.0, 0.0, 0.0, 0.0),
        target_stds: Sequence[float] = (1.0, 1.0, 1.0, 1.0),
    ) -> None:
        super().__init__()
        self.anchors = Anchors(anchor_scales, anchor_ratios, geometry)
        self.coder = BoxCoder(target_means, target_stds, geometry)
        self.conv = Conv(channels, feat_channels, 3)
        self.classifier = nn.Conv2d(feat_channels, self.anchors.per_cell, 1)
        self.regressor = nn.Conv2d(feat_channels, 4 * self.anchors.per_cell, 1)
        initialise(self, 0.01)

    @torch.no_grad()
    def forward(self, pyramid: Sequence[Tensor]) -> RpnOutput:
        """Predicts for all anchors of the neck's maps, without gradient.

        `losses` predicts again, with gradient, for the few anchors that it samples.
        """
        maps = [*pyramid, pyramid[-1][..., ::2, ::2]]
        hidden = [self.conv(level, relu=True).permute(0, 2, 3, 1).flatten(1, 2) for level in maps]
        logits, deltas = self._predict(hidden)
        counts = [x.shape[1] * self.anchors.per_cell for x in hidden]
        anchors, cells = self.anchors(maps)
        return RpnOutput(logits, deltas, anchors, cells, counts)

    def predict_at(self, pyramid: Sequence[Tensor], cells: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the logits and deltas at `cells` [B, N, 3], from their 3x3 patches alone."""
        assert self.conv.bias is not None
        levels = cells[..., 2:].clamp(max=len(pyramid) - 1)
        steps = 1 + cells[..., 2:] - levels  # P6 is every other cell of P5.
        patches = gather_patches(pyramid, cells[..., :2] * steps, levels, steps).flatten(2)
        weight = self.conv.weight.permute(0, 2, 3, 1).flatten(1)
        return self._predict([F.linear(patches, weight, self.conv.bias).relu()])

    def _predict(self, hidden: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Maps lists of cells [B, N, C] to the logits [B, A] and deltas [B, A, 4] of them all."""
        assert self.classifier.bias is not None and self.regressor.bias is not None
        count = self.anchors.per_cell
        spare = -5 * count % 8  # Tensor cores want a multiple of 8 outputs.
        weight = torch.cat([self.classifier.weight, self.regressor.weight]).flatten(1)
        bias = torch.cat([self.classifier.bias, self.regressor.bias])
        weight = F.pad(weight, (0, 0, 0, spare)).to(hidden[0].dtype)
        bias = F.pad(bias, (0, spare)).to(hidden[0].dtype)
        outputs = torch.cat([F.linear(x, weight, bias) for x in hidden], 1)
        logits, deltas, _ = outputs.split([count, 4 * count, spare], 2)
        return logits.float().flatten(1), deltas.float().reshape(len(outputs), -1, 4)

    @torch.no_grad()
    def propose(self, output: RpnOutput, sizes: Tensor, config: ProposalConfig) -> Proposals:
        """Returns the best proposals after NMS within each level, clipped to `sizes` [B, 2]."""
        if not output.logits.is_cuda or max(config.nms_pre, config.max_num) > MOST_BOXES:
            return self.propose_plainly(output, sizes, config)
        given = (output.logits, output.deltas, output.anchors, output.counts, sizes)
        least_side = max(config.min_bbox_size, _LEAST_SIDE)
        return Proposals(*best_proposals(*given, self.coder.for_kernels(), least_side, config))

    def propose_plainly(
        self, output: RpnOutput, sizes: Tensor, config: ProposalConfig
    ) -> Proposals:
        """Does the work of `propose` in plain PyTorch, for a CPU and for very many boxes."""
        finest, total = output.counts[0], sum(output.counts)
        # An exported network's outputs have one shape, whatever the canvas.
        count = config.nms_pre if torch.compiler.is_exporting() else min(config.nms_pre, finest)
        most = max(finest, count)
        levels = output.logits.split(output.counts, 1)
        padded = [F.pad(logits, (0, most - logits.shape[1]), value=-torch.inf) for logits in levels]
        scores, rows = torch.stack(padded, 1).topk(count)  # [B, levels, N]
        starts = accumulate(output.counts[:-1], initial=0)
        overall = [level + start for level, start in zip(rows.unbind(1), starts, strict=True)]
        rows = torch.cat(overall, 1).clamp(max=total - 1)  # The padding overshoots.

        boxes = self.coder.decode(take(output.deltas, rows), output.anchors[rows], sizes[:, None])
        by_level = boxes.view(*scores.shape, 4)
        large = sides(by_level).amin(-1) >= max(config.min_bbox_size, _LEAST_SIDE)
        keep = nms(by_level, large & (scores > -torch.inf), config.nms_thr, config.nms_post)
        keep &= keep.cumsum(2) <= config.nms_post

        scores = scores.where(keep, -torch.inf).flatten(1)
        best, rows = scores.topk(min(config.max_num, scores.shape[1]))
        valid = best > -torch.inf
        return Proposals(take(boxes, rows).where(valid[..., None], 0), valid)

    def losses(
        self,
        pyramid: Sequence[Tensor],
        output: RpnOutput,
        batch: Batch,
        config: RpnTrainConfig,
        size_divisor: int,
    ) -> dict[str, Tensor]:
        """Returns loss_rpn_cls and loss_rpn_reg, on anchors sampled for the batch's objects."""
        anchors, present = output.anchors, batch.labels >= 0
        eligible = _eligible(output, batch.sizes[:, None], size_divisor, config.allowed_border)
        assignment = assign(anchors[None], eligible, batch.boxes, present, config.assigner)
        assignment = outside_crowds(assignment, anchors[None], batch.ignored)
        rows, drawn = sample(assignment, batch.seeds, config.sampler)

        targets = self.coder.encode(take(batch.boxes, drawn.objects), anchors[rows])
        logits, deltas = self.predict_at(pyramid, output.cells[rows])
        per_cell = self.anchors.per_cell
        chosen = torch.arange(rows.shape[1], device=rows.device) * per_cell + rows % per_cell
        logits, deltas = take(logits, chosen), take(deltas, chosen)
        errors = F.smooth_l1_loss(deltas, targets, reduction="none", beta=config.smoothl1_beta)
        is_object = drawn.positive.float()
        entropy = F.binary_cross_entropy_with_logits(logits, is_object, reduction="none")
        count = (drawn.positive.sum(1).clamp(min=1) + drawn.negative.sum(1).clamp(min=1)).sum()
        return {
            "loss_rpn_cls": (entropy * drawn.weights(config.pos_weight)).sum() / count,
            "loss_rpn_reg": masked_sum(errors.sum(2), drawn.positive) / count,
        }


def _eligible(output: RpnOutput, sizes: Tensor, size_divisor: int, border: int) -> Tensor:
    """Returns [B, A]: the anchors on an image's padded area that stick out by at most `border`."""
    corners = output.cells[:, :2] * (STRIDES[0] << output.cells[:, 2:])
    eligible = corners < -(-sizes // size_divisor) * size_divisor
    if border >= 0:
        eligible &= (output.anchors[:, :2] >= -border) & (output.anchors[:, 2:] <= sizes + border)
    return eligible.all(2)
