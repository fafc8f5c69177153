"""Defines a whole model, whose masks and identities both come from embeddings of a frame's cells.

It trains on clips, with a contrastive loss over identities. examples/contrastive_shapes.py is its
config. Shapes: B clips of T frames, N frames in all, G objects a clip (a capacity), P cells of a
frame, K classes, E an embedding's width.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import mmvis
from examples.backbone import PlainNet

STRIDE = 4
SHARPNESS, EDGE = 10.0, 0.6  # A cosine becomes a logit on this scale, which is 0 at this cosine.
NEVER = -1e4  # a logit


class ContrastiveNet(mmvis.Network):
    """Gives each cell a class, a mask embedding and an identity embedding."""

    def __init__(
        self, classes: list[str], normalise: nn.Module, width: int = 64, temperature: float = 0.1
    ) -> None:
        super().__init__()
        self.normalise, self.backbone = normalise, PlainNet(width // 2, dropout=0)
        self.laterals = nn.ModuleList(nn.Conv2d(x, width, 1) for x in self.backbone.channels)
        self.blend = nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.ReLU())
        self.classify = nn.Linear(width, len(classes) + 1)
        self.group, self.identify = nn.Linear(width, width // 2), nn.Linear(width, width // 2)
        self.by_class = {"classify": mmvis.ClassLayer(background=True)}
        self.temperature = temperature

    def forward(self, images: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the cells' class logits [N, P, K + 1], and their two embeddings [N, P, E]."""
        maps = self.backbone(self.normalise(images, sizes))
        x, *finer = [lateral(x) for lateral, x in zip(self.laterals, maps, strict=True)][::-1]
        for level in finer:
            x = level + F.interpolate(x, scale_factor=2.0, mode="bilinear")
        cells = self.blend(x).flatten(2).mT
        groups = F.normalize(self.group(cells).float(), dim=2)
        return self.classify(cells).float(), groups, self.identify(cells).float()

    def losses(self, batch: mmvis.ClipBatch) -> dict[str, Tensor]:
        """Returns the losses of a batch of clips. Padding and hidden objects weigh nothing."""
        frames = batch.images.shape[1]
        sizes, labels = (x.repeat_interleave(frames, 0) for x in (batch.sizes, batch.labels))
        logits, groups, identities = self(batch.images.flatten(0, 1), sizes)
        masks = mmvis.draw_masks(batch, STRIDE).flatten(0, 1).flatten(2)  # [N, G, P]
        shown = masks.any(2)

        labels = labels[..., None].where(masks > 0, len(self.classes)).amin(1)  # [N, P]
        loss_cls = F.cross_entropy(logits.flatten(0, 1), labels.flatten())

        found = _mask_logits(_pooled(masks, groups), groups).sigmoid()
        dice = (2 * (found * masks).sum(2) + 1) / ((found + masks).sum(2) + 1)

        # Each object must pick itself out among the objects of the frame before, in its clip.
        now, here = (x.unflatten(0, (-1, frames)) for x in (_pooled(masks, identities), shown))
        before, there = now.roll(1, 1), here.roll(1, 1)
        choices = ((now @ before.mT).float() / self.temperature).where(there[:, :, None], NEVER)
        own = choices.log_softmax(3).diagonal(dim1=2, dim2=3)  # [B, T, G]
        return {
            "loss_cls": loss_cls,
            "loss_dice": _mean(1 - dice, shown),
            "loss_contrast": _mean(-own, here & there),
            "match_acc": _mean(100.0 * (own.exp() > 0.5), here & there),
        }

    def detect(
        self, images: Tensor, sizes: Tensor, scales: Tensor, past: mmvis.Past | None = None
    ) -> mmvis.Detections:
        """Takes the likeliest cell that no mask has yet, and the cells like it, again and again."""
        logits, groups, identities = self(images, sizes)
        chances = logits.softmax(2)[..., :-1]
        left, seeds, masks = chances.sum(2), [], []
        for _ in range(self.selection.max_per_img):
            seed = left.argmax(1)[:, None, None].expand(-1, 1, groups.shape[2])
            near = _mask_logits(groups.gather(1, seed), groups).sigmoid() * left[:, None]
            masks.append(_mask_logits(_pooled(near, groups), groups))
            seeds.append(near)
            left = left * (masks[-1][:, 0] < -1)
        weights = torch.cat(seeds, 1)  # [N, detections, P]
        class_scores = weights / (weights.sum(2, keepdim=True) + 1) @ chances
        grid = torch.cat(masks, 1).unflatten(2, (images.shape[1] // STRIDE, -1))
        embeddings = _pooled(weights, identities)
        return mmvis.select_masks(
            class_scores, grid, embeddings, STRIDE, sizes, scales, self.selection
        )


def _pooled(masks: Tensor, cells: Tensor) -> Tensor:
    """Returns the mean direction [N, G, E] of the cells [N, P, E] in each mask [N, G, P]."""
    shares = masks / masks.sum(2, keepdim=True).clamp(min=1e-3)
    return F.normalize((shares @ cells).float(), dim=2, eps=1e-3)


def _mask_logits(centres: Tensor, cells: Tensor) -> Tensor:
    return SHARPNESS * ((centres @ cells.mT).float() - EDGE)


def _mean(values: Tensor, counts: Tensor) -> Tensor:
    return values.where(counts, 0).sum() / counts.sum().clamp(min=1)
