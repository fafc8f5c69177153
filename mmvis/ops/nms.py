"""Runs non-maximum suppression with fixed shapes."""

import torch
from torch import Tensor

from mmvis.ops.launch import aligned, launch
from mmvis.ops.onnx import operator, writing_onnx


def nms(boxes: Tensor, candidates: Tensor, threshold: float, enough: int | None = None) -> Tensor:
    """Returns which boxes survive suppression, in each of many independent groups.

    Args:
        boxes: [..., N, 4], each group in order of falling score.
        candidates: [..., N], bool. The other boxes neither survive nor suppress.
        threshold: a box falls if its IoU with an earlier survivor is above this.
        enough: after so many survivors of a group, later ones may be left out to save time.

    Returns:
        [..., N], bool.
    """
    keep = candidates.clone(memory_format=torch.contiguous_format)
    if not keep.numel():
        return keep
    count = keep.shape[-1]
    groups, flags = boxes.float().reshape(-1, count, 4), keep.view(-1, count)
    if boxes.is_cuda:
        arguments = (aligned(groups), flags, count, float(threshold))
        launch("nms", "nms", boxes.device, (len(groups), 1), *arguments)
        return keep
    if writing_onnx():
        return _in_onnx(groups, flags, threshold).view_as(keep)
    import torchvision  # This takes seconds, and a GPU does without it.

    for group in flags.any(1).nonzero()[:, 0].tolist():
        order = flags[group].nonzero()[:, 0]
        for some in (order[: enough and 2 * enough], order):  # The cost is quadratic.
            survivors = torchvision.ops.nms(groups[group, some], -some.float(), threshold)
            if len(some) == len(order) or (enough and len(survivors) >= enough):
                break
        flags[group] = False
        flags[group, order[survivors]] = True
    return keep


def _in_onnx(groups: Tensor, flags: Tensor, threshold: float) -> Tensor:
    count = flags.shape[1]
    scores = (count - torch.arange(count)).float().where(flags, 0)[:, None]
    limits = (torch.full((1,), count), torch.tensor([threshold]), torch.tensor([0.5]))
    unknown = flags.nonzero().shape[0]  # Any length will do that is known only at run time.
    found = operator("NonMaxSuppression", [groups, scores, *limits], (unknown, 3), torch.int64)
    return torch.zeros(flags.numel()).scatter(0, found[:, 0] * count + found[:, 2], 1.0) > 0
