"""Predicts a small mask inside each box (He et al., ICCV 2017).

Shapes: B images, R RoIs, C channels, M a mask's side.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmvis.config.geometry import Geometry
from mmvis.data.batch import Batch
from mmvis.model.layers import Conv, initialise, masked_mean
from mmvis.model.network import ClassLayer
from mmvis.model.rcnn.boxes import sides, snap_to_pixels
from mmvis.model.rcnn.extra_heads import Regions, Targets
from mmvis.model.rcnn.rois import Rois
from mmvis.ops.convolve import convolve
from mmvis.ops.rectified_dot import rectified_dot
from mmvis.ops.streams import on_weight_stream


class MaskHead(nn.Module):
    """Turns each RoI's pooled features into a mask of twice their side, by convolutions.

    Args:
        channels: the number of channels of the pooled features.
        classes: the number of classes, without the background.
        geometry: the pixel conventions of the weights.
        num_convs: the number of 3x3 convolutions before the upsampling.
        conv_out_channels: their width.
    """

    def __init__(
        self,
        channels: int,
        classes: int,
        geometry: Geometry,
        num_convs: int,
        conv_out_channels: int,
    ) -> None:
        super().__init__()
        self.geometry, width = geometry, conv_out_channels
        self.convs = nn.ModuleList(
            Conv(width if index else channels, width, 3) for index in range(num_convs)
        )
        self.upsample = nn.ConvTranspose2d(width, width, 2, stride=2)
        self.predictor = nn.Conv2d(width, classes, 1)
        self.by_class = {"predictor": ClassLayer()}
        initialise(self.convs, "kaiming")
        initialise(self.upsample, "kaiming")
        initialise(self.predictor, (2 / (classes + 1)) ** 0.5)  # Kaiming, with a background channel

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        """Maps `features` [B, R, C, M / 2, M / 2] to logits [B, R, M, M] for `labels` [B, R]."""
        x = features.flatten(0, 1)
        for conv in self.convs:
            x = conv(x, relu=True)
        x = convolve(x, on_weight_stream(self._upsampling), None).permute(0, 2, 3, 1)
        assert self.upsample.bias is not None and self.predictor.bias is not None
        # A product with one-hot rows, unlike indexing, sums its gradient in a fixed order.
        classes = torch.arange(self.predictor.out_channels, device=x.device)
        rows = (labels.reshape(-1, 1) == classes).float()
        weight, bias = rows @ self.predictor.weight.flatten(1), (rows * self.predictor.bias).sum(1)
        logits = rectified_dot(x.unflatten(3, (4, -1)).flatten(1, 3), self.upsample.bias, weight)
        logits = (logits + bias[:, None]).view(*x.shape[:3], 2, 2).transpose(2, 3)
        return logits.reshape(*labels.shape, 2 * x.shape[1], 2 * x.shape[2])

    def _upsampling(self) -> Tensor:
        """Returns the transposed convolution as a 1x1 one that outputs a cell's 2x2 finer cells."""
        return self.upsample.weight.permute(2, 3, 1, 0).flatten(0, 2).contiguous()[..., None, None]

    def losses(self, regions: Regions, targets: Targets) -> dict[str, Tensor]:
        """Returns loss_mask, the valid regions' mean binary cross-entropy against the targets."""
        logits = regions.mask_logits
        entropy = F.binary_cross_entropy_with_logits(logits, targets.masks, reduction="none")
        return {"loss_mask": masked_mean(entropy.mean((2, 3)), regions.valid)}

    def targets(self, rois: Rois, batch: Batch, size: int) -> Tensor:
        """Returns each RoI's crop of its object's mask, [B, R, M, M] of 0 and 1, with M = `size`.

        This equals taking the view of the whole mask, cropping the box, and resizing the crop
        bilinearly. But it looks up only the four pixels behind each cell, in the run-length form.
        """
        whole = self.geometry.paste == "whole"
        boxes = snap_to_pixels(rois.boxes, self.geometry) if whole else rois.boxes
        starts, spans = boxes[..., :2, None], sides(boxes)[..., None]  # [B, R, axis, 1]
        centres = (torch.arange(size, device=boxes.device) + 0.5) / size
        at = starts + (centres * spans - 0.5).minimum(spans - 1).clamp(min=0)
        low = at.floor()
        pixels = torch.stack([low, low + 1], -1).long()  # [B, R, axis, M, tap]
        weights = torch.stack([low + 1 - at, at - low], -1)

        sizes, extent, steps = (
            x[:, None, :, None, None] for x in (batch.sizes, batch.extents, batch.mask_steps)
        )
        across, down = (weights * (pixels < sizes)).flatten(3).unbind(2)  # [B, R, 2M]
        x, y = pixels.unbind(2)
        x = torch.where(batch.mirrored.view(-1, 1, 1, 1), sizes[:, :, 0] - 1 - x, x)
        x, y = (torch.stack([x, y], 2) * extent // sizes * steps).flatten(3).unbind(2)

        columns = rois.lookup(batch.mask_starts)[..., None] + x
        flips = torch.searchsorted(
            batch.mask_boundaries, columns[:, :, None] + y[..., None], right=True
        )
        values = (flips & 1) * down[..., None] * across[:, :, None]  # [B, R, 2M, 2M]
        return (values.view(*x.shape[:2], size, 2, size, 2).sum((3, 5)) >= 0.5).float()

    def place(self, masks: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the soft masks as they are to be pasted, and the boxes that they are to fill."""
        if self.geometry.paste != "whole":
            cell = sides(boxes) / masks.shape[-1]
            masks, boxes = F.pad(masks, (1, 1, 1, 1)), boxes + torch.cat([-cell, cell], -1)
        if self.geometry.paste != "bordered":
            boxes = snap_to_pixels(boxes, self.geometry)
        return masks, boxes
