"""Defines an extra head, which learns how good each mask is and scales the score by that.

After Huang et al., "Mask Scoring R-CNN", CVPR 2019.

model = dict(extra_heads=dict(mask_iou=dict(type="examples.mask_scoring:MaskIouHead", width=64)))
"""

import torch
from torch import Tensor, nn

from mmvis import Detections, Regions, Targets


class MaskIouHead(nn.Module):
    """Predicts each mask's IoU with the truth from the mask and the region's features."""

    def __init__(self, channels: int, width: int = 256) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(channels + 1, width, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(),
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(width, 1, 1),
        )

    def forward(self, regions: Regions) -> Tensor:
        """Returns the predicted IoU of each region's mask, [B, R]."""
        masks = nn.functional.max_pool2d(regions.mask_logits.detach().sigmoid(), 2)
        x = torch.cat([regions.features, masks[:, :, None]], 2).flatten(0, 1)
        return self.layers(x).float().sigmoid().view_as(regions.valid)

    def losses(self, regions: Regions, targets: Targets) -> dict[str, Tensor]:
        """Returns the squared error of the predicted IoUs, and the mean true IoU for the log."""
        found, true = regions.mask_logits > 0, targets.masks > 0
        iou = (found & true).sum((2, 3)) / (found | true).sum((2, 3)).clamp(min=1)
        weights = regions.valid / regions.valid.sum().clamp(min=1)  # Padding counts for nothing.
        return {
            "loss_mask_iou": (weights * (self(regions) - iou) ** 2).sum(),
            "mask_iou": 100 * (weights * iou).sum(),
        }

    def refine(self, regions: Regions, detections: Detections) -> Detections:
        """Returns the detections with their scores multiplied by the predicted IoUs."""
        quality = self(regions)
        return detections._replace(
            scores=detections.scores * quality,
            class_scores=detections.class_scores * quality[..., None],
        )
