"""The match head: embeds RoIs so that the same object in two frames has a large dot product."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmvis.config.geometry import Geometry
from mmvis.config.schema import TrackHeadConfig
from mmvis.data.batch import Batch
from mmvis.model.layers import initialise, linear_stack, masked_mean
from mmvis.model.rois import Rois


class TrackHead(nn.Module):
    def __init__(self, config: TrackHeadConfig, inputs: int, geometry: Geometry) -> None:
        super().__init__()
        self.fcs = linear_stack(inputs, config.fc_out_channels, config.num_fcs)
        self.rectify = geometry.rectify_embeddings
        initialise(self, 0.01)

    def forward(self, features: Tensor) -> Tensor:
        """Embeddings [B, R, width], not normalised."""
        *inner, last = self.fcs
        x = features.flatten(2)
        for fc in inner:
            x = fc(x).relu()
        x = last(x).float()
        return x.relu() if self.rectify else x

    def losses(
        self, embeddings: Tensor, references: Tensor, rois: Rois, batch: Batch
    ) -> dict[str, Tensor]:
        """Each positive RoI chooses among "new", with a logit of 0, and the reference objects."""
        with torch.autocast(embeddings.device.type, enabled=False):  # The products are unbounded.
            products = embeddings @ references.transpose(1, 2)  # [B, P, G]
        logits = F.pad(products.where(batch.has_reference[:, None], -torch.inf), (1, 0))
        targets, positive = rois.lookup(batch.matches), rois.assignment.positive
        entropy = F.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none")
        per_image = entropy.view_as(targets).where(positive, 0).sum(1) / positive.sum(1).clamp(
            min=1
        )
        return {
            "loss_match": per_image.mean(),
            "match_acc": masked_mean(100.0 * (logits.argmax(2) == targets), positive),
        }
