"""Computes a residual sum and its layer norm in one pass, without autocast's casts to fp32."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmvis.ops.launch import PACK, aligned, blocks, launch, typed, working_dtype

_WARP = 32


def add_and_norm(
    x: Tensor, branch: Tensor | None, weight: Tensor, bias: Tensor, eps: float
) -> tuple[Tensor, Tensor]:
    """Returns `x + branch`, and its norm over the last dimension, which is a multiple of PACK."""
    if not x.is_cuda or not torch.is_autocast_enabled() or torch.is_grad_enabled():
        x = x if branch is None else x + branch
        with torch.autocast(x.device.type, enabled=False):  # Its statistics are fp32 anyway.
            return x, F.layer_norm(x, weight.shape, weight.to(x.dtype), bias.to(x.dtype), eps)
    x, rows = aligned(x), x.shape[:-1].numel()
    normed = torch.empty_like(x, dtype=working_dtype(weight))
    sums = x if branch is None else torch.empty_like(x)
    branch = None if branch is None else aligned(branch.to(normed.dtype))
    tensors = (x, branch, sums, aligned(weight), aligned(bias), normed)
    kernel, grid = typed(typed("layer_norm", x), normed), (blocks(rows * _WARP), 1)
    launch("layer_norm", kernel, x.device, grid, *tensors, rows, len(weight) // PACK, eps)
    return sums, normed
