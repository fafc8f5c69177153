"""Turns the ViT's tokens into each query's class and mask.

Shapes: N frames, Q queries, K classes, D a token's width, h and w the canvas at stride 4.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmvis.model.layers import LayerNorm, Linear, take
from mmvis.model.network import ClassLayer
from mmvis.ops.activate import activate


class Prediction(NamedTuple):
    """Holds the heads' output for N frames. Masks are costly, so they are made only on demand."""

    logits: Tensor  # [N, Q, K + 1]
    embeddings: Tensor  # [N, Q, D]
    features: Tensor  # [N, h, w, D]

    def masks(self, queries: Tensor | None = None) -> Tensor:
        """Returns the fp32 logits [N, queries, h, w] of these queries [N, queries], or of all."""
        embeddings = self.embeddings if queries is None else take(self.embeddings, queries)
        logits = embeddings @ self.features.flatten(1, 2).mT
        return logits.unflatten(2, self.features.shape[1:3]).float()


class Upscale(nn.Module):
    """Doubles the side of maps [N, rows, columns, D]."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.spread = nn.ConvTranspose2d(width, width, 2, stride=2)
        self.blend = nn.Conv2d(width, width, 3, padding=1, groups=width, bias=False)
        self.norm = LayerNorm(width)

    def forward(self, maps: Tensor) -> Tensor:
        """Returns the maps as [N, 2 * rows, 2 * columns, D]."""
        assert self.spread.bias is not None
        spread = F.conv_transpose2d(maps.permute(0, 3, 1, 2), self.spread.weight, stride=2)
        spread = F.gelu(activate(spread, self.spread.bias))
        return self.norm(self.blend(spread).permute(0, 2, 3, 1))


class Classifier(nn.Linear):
    """Classifies queries, always in fp32, since rounded scores would tie."""

    def forward(self, queries: Tensor) -> Tensor:
        """Maps queries [N, Q, D] to logits [N, Q, K + 1]."""
        with torch.autocast(queries.device.type, enabled=False):
            return F.linear(queries.float(), self.weight.float(), self.bias)


class QueryHeads(nn.Module):
    """Predicts each query's class, and its mask as a dot product with the upscaled patches."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.classifier = Classifier(width, classes + 1)
        self.by_class = {"classifier": ClassLayer(background=True)}
        self.embed = nn.Sequential(
            Linear(width, width), nn.GELU(), Linear(width, width), nn.GELU(), Linear(width, width)
        )
        self.upscale = nn.Sequential(Upscale(width), Upscale(width))

    def forward(self, queries: Tensor, patches: Tensor) -> Prediction:
        """Returns the prediction for queries [N, Q, D] and patches [N, h / 4, w / 4, D]."""
        features = self.upscale(patches.contiguous())
        return Prediction(self.classifier(queries), self.embed(queries), features)
