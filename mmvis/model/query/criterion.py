"""Gives each object of a clip a query, and measures how far the queries are from their objects.

Masks are compared at random points, as (x, y) in the unit square that the canvas fills
(Cheng et al., "Masked-attention Mask Transformer", CVPR 2022).
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmvis.config.query import QueryTrainConfig
from mmvis.data.batch import ClipBatch
from mmvis.model.layers import masked_mean
from mmvis.model.query.heads import Prediction
from mmvis.ops.assign import assign

CLASS_WEIGHT, MASK_WEIGHT, DICE_WEIGHT = 2.0, 5.0, 5.0  # in the matching and in the loss
BACKGROUND_WEIGHT = 0.1
_CANDIDATES, _UNCERTAIN_SHARE = 3, 0.75  # points drawn for each one used; of those used
_EMPTY_LOGIT = -30.0  # costs nothing where a mask is to be empty


def criterion(
    prediction: Prediction, batch: ClipBatch, true_masks: Tensor, config: QueryTrainConfig
) -> dict[str, Tensor]:
    """Returns the class, mask and Dice losses of one prediction for a batch of clips.

    In a frame that lacks an object, its query is to keep the class and give an empty mask,
    except in a region to ignore, where the object may be.
    """
    clips, frames, _ = batch.visible.shape
    queries = match(prediction, batch, true_masks, config)[:, None].expand(
        -1, frames, -1
    )  # [B, T, G]
    matched = queries >= 0
    masks = prediction.masks(queries.clamp(min=0).flatten(0, 1)).unflatten(0, (clips, frames))
    if batch.ignored.numel():
        unknown = batch.ignored[:, :, None] & ~batch.visible[..., None, None]
        masks = masks.masked_fill(unknown, _EMPTY_LOGIT)

    points = _uncertain_points(masks.detach(), config.points)
    logits, truth = _read(masks, points), _read(true_masks, points)
    entropy = F.binary_cross_entropy_with_logits(logits, truth, reduction="none").mean(3)
    soft = logits.sigmoid()
    dice = _dice((soft * truth).sum(3), soft.sum(3), truth.sum(3))
    return {
        "loss_cls": CLASS_WEIGHT * _class_loss(prediction, queries, batch),
        "loss_mask": MASK_WEIGHT * masked_mean(entropy, matched),
        "loss_dice": DICE_WEIGHT * masked_mean(dice, matched),
    }


@torch.no_grad()
def match(
    prediction: Prediction, batch: ClipBatch, true_masks: Tensor, config: QueryTrainConfig
) -> Tensor:
    """Returns [B, G]: each object's query for the whole clip, or -1, by Hungarian matching."""
    clips, frames, _ = batch.visible.shape
    grid = 2 * torch.rand(clips * frames, 1, config.points, 2, device=true_masks.device) - 1
    logits, truth = (
        F.grid_sample(masks, grid, align_corners=False).view(clips, frames, -1, config.points)
        for masks in (prediction.masks(), true_masks.flatten(0, 1))
    )
    with torch.autocast(logits.device.type, enabled=False):  # [B, T, G, Q] from here on
        soft = logits.sigmoid()
        entropy = F.softplus(logits).mean(3)[:, :, None] - truth @ logits.mT / config.points
        dice = _dice(truth @ soft.mT, soft.sum(3)[:, :, None], truth.sum(3)[..., None])
    class_scores = prediction.logits.softmax(2).unflatten(0, (clips, frames)).mT
    right = class_scores.take_along_dim(batch.labels.clamp(min=0)[:, None, :, None], 2)
    costs = MASK_WEIGHT * entropy + DICE_WEIGHT * dice - CLASS_WEIGHT * right

    seen, first = batch.visible.max(1)
    if config.matching == "clip":
        return assign(costs.where(batch.visible[..., None], 0).sum(1), seen.long() - 1, 1)
    at_first_sight = costs.take_along_dim(first[:, None, :, None], 1)[:, 0]
    return assign(at_first_sight, first.where(seen, -1), frames)


def _class_loss(prediction: Prediction, queries: Tensor, batch: ClipBatch) -> Tensor:
    """Returns the cross-entropy, with background as the target of queries not in `queries`.

    Such a query has no target in a frame where its mask lies mostly in a region to ignore.
    """
    logits = prediction.logits
    _, count, background = *logits.shape[:2], logits.shape[2] - 1
    has = queries[..., None] == torch.arange(count, device=queries.device)  # [B, T, G, Q]
    labels = batch.labels[:, None, :, None].where(has, background).amin(2).flatten()
    weights = torch.where(labels == background, BACKGROUND_WEIGHT, 1.0)
    entropy = F.cross_entropy(logits.flatten(0, 1), labels, reduction="none")
    if not batch.ignored.numel():
        return (weights * entropy).sum() / weights.sum()
    with torch.no_grad():
        masks = prediction.masks() > 0
    inside = (masks & batch.ignored.flatten(0, 1)[:, None]).sum((2, 3))
    spared = (2 * inside > masks.sum((2, 3))).flatten() & (labels == background)
    weights = weights.masked_fill(spared, 0)
    return (weights * entropy).sum() / weights.sum().clamp(min=BACKGROUND_WEIGHT)


def _uncertain_points(masks: Tensor, count: int) -> Tensor:
    """Draws points [B, T, G, count, 2], mostly where the masks' logits are nearest to zero."""
    shape, uncertain = masks.shape[:3], int(_UNCERTAIN_SHARE * count)
    drawn = torch.rand(*shape, _CANDIDATES * count, 2, device=masks.device)
    nearest = _read(masks, drawn).abs().topk(uncertain, largest=False, sorted=False).indices
    fresh = torch.rand(*shape, count - uncertain, 2, device=masks.device)
    return torch.cat([drawn.take_along_dim(nearest[..., None], 3), fresh], 3)


def _read(masks: Tensor, points: Tensor) -> Tensor:
    """Samples each mask [B, T, G, h, w] at its points [B, T, G, P, 2]."""
    grid = 2 * points.flatten(0, 2)[:, None] - 1
    return F.grid_sample(masks.flatten(0, 2)[:, None], grid, align_corners=False).view(
        points.shape[:4]
    )


def _dice(shared: Tensor, found: Tensor, true: Tensor) -> Tensor:
    return 1 - (2 * shared + 1) / (found + true + 1)
