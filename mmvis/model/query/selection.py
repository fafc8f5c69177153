"""Selects a frame's detections from its queries, or from any masks that cover the canvas.

Shapes: N frames, S selected queries of a frame.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from mmvis.config.query import SelectionConfig
from mmvis.model.layers import take
from mmvis.model.network import Detections
from mmvis.model.query.heads import Prediction

STRIDE = 4
# Below this IoU, objects of two classes may be nested, like a head in a body.
_LEAST_IOU_ACROSS_CLASSES = 0.5


def select(
    prediction: Prediction, sizes: Tensor, scales: Tensor, config: SelectionConfig
) -> Detections:
    """Returns the queries with the best class scores, best first.

    A query whose object is not in the frame has an empty mask.
    """
    class_scores = prediction.logits.softmax(2)[..., :-1]
    found, query_ids = _best(
        class_scores, prediction.masks, prediction.embeddings, STRIDE, sizes, scales, config
    )
    return found._replace(slots=query_ids)


def select_masks(
    class_scores: Tensor,
    masks: Tensor,
    embeddings: Tensor,
    stride: int,
    sizes: Tensor,
    scales: Tensor,
    selection: SelectionConfig,
) -> Detections:
    """Turns a network's candidates into detections: keeps the best, and finds their boxes.

    Args:
        class_scores: [frames, candidates, classes], from 0 to 1 and without a background.
        masks: [frames, candidates, H / stride, W / stride], logits over the whole canvas.
        embeddings: [frames, candidates, width], for the tracker to compare.
        stride: the side of a mask's cell, in the canvas's pixels.
        sizes: as `Network.detect` was given them.
        scales: as `Network.detect` was given them.
        selection: the network's `selection`, which has the config's `test_cfg.detection`.

    Returns:
        The `Detections`, for `Network.detect` to return.
    """
    masks_of = partial(take, masks.float())
    return _best(class_scores, masks_of, embeddings, stride, sizes, scales, selection)[0]


def _best(
    class_scores: Tensor,
    masks_of: Callable[[Tensor], Tensor],
    embeddings: Tensor,
    stride: int,
    sizes: Tensor,
    scales: Tensor,
    config: SelectionConfig,
) -> tuple[Detections, Tensor]:
    """Returns the best candidates, and their rows [N, S]. `masks_of` gives the masks of rows."""
    best, labels = class_scores.max(2)
    scores, rows = best.topk(min(config.max_per_img, best.shape[1]))
    labels, masks = take(labels, rows), masks_of(rows)
    kept = scores > config.score_thr
    scores = scores.where(kept, 0)
    if config.max_covered < 1:
        kept = kept & _distinct(masks, labels, stride, sizes, config.max_covered)

    to_frame, frame = (x.repeat(1, 2)[:, None] for x in (stride / scales, sizes / scales))
    (left, right), (top, bottom) = _span(masks.amax(2)), _span(masks.amax(3))
    cells = torch.stack([left, top, right, bottom], 2)
    boxes = (cells * to_frame).minimum(frame)
    whole = torch.zeros_like(cells)
    whole[..., 2], whole[..., 3] = masks.shape[3], masks.shape[2]
    found = Detections(
        boxes=boxes,
        scores=scores,
        labels=labels,
        class_scores=take(class_scores, rows),
        embeddings=take(embeddings, rows),
        masks=masks,
        mask_boxes=whole * to_frame,
        kept=kept,
        mask_windows=boxes,
    )
    return found, rows


def _span(profile: Tensor) -> tuple[Tensor, Tensor]:
    """Returns where logits [N, S, cells] first rise above zero and last fall below, or zeros.

    The places are interpolated between cells.
    """
    ends = -profile[..., :: profile.shape[2] - 1].abs()  # These cross zero at the border.
    padded = torch.cat([ends[..., :1], profile, ends[..., 1:]], 2)
    before, after = padded[..., :-1], padded[..., 1:]
    centres = torch.arange(before.shape[2], device=profile.device) - 0.5
    crosses, places = (before > 0) != (after > 0), centres + before / (before - after)
    last = places.where(crosses, 0).amax(2)
    return places.where(crosses, last[..., None]).amin(2), last


def _distinct(masks: Tensor, labels: Tensor, stride: int, sizes: Tensor, most: float) -> Tensor:
    """Returns [N, S]: false where a better mask, itself no duplicate, covers over that share."""
    rows, columns = (stride * torch.arange(side, device=masks.device) for side in masks.shape[2:])
    in_frame = (rows < sizes[:, 1:])[:, :, None] & (columns < sizes[:, :1])[:, None]
    cells = ((masks > 0) & in_frame[:, None]).float().transpose(1, 2)
    with torch.autocast(masks.device.type, enabled=False):  # The counts are too large for fp16.
        shared = (cells @ cells.mT).sum(1)  # Row by row, so that all of a GPU has work.
    areas = shared.diagonal(dim1=1, dim2=2)[:, :, None]
    alike = shared > _LEAST_IOU_ACROSS_CLASSES * (areas + areas.mT - shared)
    alike |= labels[:, :, None] == labels[:, None]
    covered = (alike & (shared > most * areas)).tril(-1)
    return ~(covered & ~covered.any(2)[:, None]).any(2)
