"""Embeds RoIs so that the same object in two frames has a large dot product (the match head).

Shapes: B images, R RoIs, P positive RoIs, C channels, G reference objects (a capacity).
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmvis.config.geometry import Geometry
from mmvis.data.batch import Batch
from mmvis.model.layers import initialise, linear_stack, masked_mean
from mmvis.model.rcnn.rois import Rois


class TrackHead(nn.Module):
    """Embeds each RoI's pooled features, and learns to pick its object out of another frame's.

    Args:
        channels: the number of channels of the pooled features.
        roi_size: the side of the pooled features.
        geometry: the conventions of the weights, which say whether a ReLU comes last.
        num_fcs: the number of linear layers.
        fc_out_channels: their width, and that of an embedding.
    """

    def __init__(
        self, channels: int, roi_size: int, geometry: Geometry, num_fcs: int, fc_out_channels: int
    ) -> None:
        super().__init__()
        self.fcs = linear_stack(channels * roi_size**2, fc_out_channels, num_fcs)
        self.rectify = geometry.rectify_embeddings
        initialise(self, 0.01)

    def forward(self, features: Tensor) -> Tensor:
        """Maps `features` [B, R, C, side, side] to embeddings [B, R, width], not normalised."""
        *inner, last = self.fcs
        x = features.flatten(2)
        for fc in inner:
            x = fc(x).relu()
        x = last(x).float()
        return x.relu() if self.rectify else x

    def losses(
        self, embeddings: Tensor, references: Tensor, rois: Rois, batch: Batch, whole_batch: bool
    ) -> dict[str, Tensor]:
        """Returns loss_match and match_acc, for `embeddings` [B, P, width] of the `rois`.

        Each positive RoI chooses among "new", with a logit of 0, and its pair's `references` [B, G,
        width]. With `whole_batch`, those of the other videos' pairs are among its choices too.
        """
        pairs, capacity, _ = references.shape
        with torch.autocast(embeddings.device.type, enabled=False):  # The products are unbounded.
            products = embeddings @ references.flatten(0, 1).T  # [B, P, B * G]
        pair = torch.arange(pairs, device=products.device)[:, None]
        rivals = (pair == pair.T) | ((batch.videos[:, None] != batch.videos) & whole_batch)
        choices = (rivals[..., None] & batch.has_reference).view(pairs, 1, -1)
        logits = F.pad(products.where(choices, -torch.inf), (1, 0))

        matches, positive = rois.lookup(batch.matches), rois.assignment.positive
        targets = (pair * capacity + matches).where(matches > 0, 0)
        entropy = F.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none")
        sums = entropy.view_as(targets).where(positive, 0).sum(1)
        return {
            "loss_match": (sums / positive.sum(1).clamp(min=1)).mean(),
            "match_acc": masked_mean(100.0 * (logits.argmax(2) == targets), positive),
        }
