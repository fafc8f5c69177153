"""Implements DINOv2's vision transformer (Oquab et al., 2023), with patches of 16 pixels.

Shapes: B images, N tokens, D a token's width, H and W an image's height and width.
"""

from collections.abc import Iterable
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmvis.config.query import HEAD_WIDTH, VitConfig
from mmvis.model.layers import LayerNorm, Linear

PATCH = 16


class Block(nn.Module):
    """Applies self-attention and an MLP, each with a norm before it and a residual around it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention_norm, self.qkv = LayerNorm(width), Linear(width, 3 * width)
        self.projection = Linear(width, width, scaled=True)
        self.mlp_norm, self.expand = LayerNorm(width), Linear(width, 4 * width)
        self.contract = Linear(4 * width, width, scaled=True)

    def forward(self, x: Tensor, branch: Tensor | None) -> tuple[Tensor, Tensor]:
        """Takes and returns tokens [B, N, D] as two terms, which the next norm adds for free."""
        x, normed = self.attention_norm.after_adding(x, branch)
        qkv = self.qkv(normed).unflatten(2, (3, -1, HEAD_WIDTH))
        heads = F.scaled_dot_product_attention(*(part.transpose(1, 2) for part in qkv.unbind(2)))
        attended = self.projection(heads.transpose(1, 2).flatten(2))
        x, normed = self.mlp_norm.after_adding(x, attended)
        return x, self.contract(F.gelu(self.expand(normed)))


def run_blocks(blocks: Iterable[nn.Module], tokens: Tensor) -> Tensor:
    """Returns the tokens [B, N, D] after these blocks."""
    branch = None
    for block in blocks:
        tokens, branch = block(tokens, branch)
    return tokens if branch is None else tokens + branch


class VisionTransformer(nn.Module):
    """Holds a ViT's embeddings and blocks. The caller runs the blocks, and may add tokens."""

    def __init__(self, config: VitConfig) -> None:
        super().__init__()
        width, self.grid = config.width, config.grid
        self.patches = nn.Conv2d(3, width, PATCH, stride=PATCH)
        self.class_token, self.registers, self.positions = (
            nn.Parameter(0.02 * torch.randn(count, width))
            for count in (1, config.registers, config.grid**2)
        )
        self.registers.requires_grad_(config.registers > 0)
        self.blocks = nn.ModuleList(Block(width) for _ in range(config.depth))
        self.norm = LayerNorm(width)

    def embed(self, pixels: Tensor) -> Tensor:
        """Maps [B, 3, H, W] to fp32 [B, N, D]: the class token, the registers, the patches."""
        count, _, height, width = pixels.shape
        rows, columns = height // PATCH, width // PATCH
        # A convolution this wide is much faster as a plain product.
        cells = pixels.permute(0, 2, 3, 1).reshape(count, rows, PATCH, columns, 3 * PATCH)
        kernels = self.patches.weight.permute(0, 2, 3, 1).flatten(1)
        patches = F.linear(cells.transpose(2, 3).flatten(3), kernels, self.patches.bias)
        with torch.autocast(pixels.device.type, enabled=False):
            patches = patches + _resized(self.positions.float(), rows, columns)
        others = torch.cat([self.class_token, self.registers]).float().expand(count, -1, -1)
        return torch.cat([others, patches.flatten(1, 2)], 1)

    def depth_of(self, name: str) -> int:
        """Returns how many blocks follow a parameter's. The embeddings count as the first block."""
        part, _, rest = name.partition(".")
        if part == "norm":
            return 0
        return len(self.blocks) - 1 - (int(rest.partition(".")[0]) if part == "blocks" else 0)

    def adapt(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Resizes pretrained patch kernels and position embeddings to fit this model."""
        if not {"positions", "patches.weight"} <= tensors.keys():
            return tensors  # Loading will report what is missing.
        table, kernels = tensors["positions"].float(), tensors["patches.weight"].float()
        # These kernels answer to a resized patch as the trained ones do to the patch itself.
        undo = torch.linalg.pinv(_resizing(kernels.shape[-1], PATCH, kernels.device))
        return tensors | {
            "positions": _resized(table, self.grid, self.grid).flatten(0, 1),
            "patches.weight": undo.T @ kernels @ undo,
        }


def _resized(table: Tensor, rows: int, columns: int) -> Tensor:
    """Resizes a square table [side * side, D] to [rows, columns, D]."""
    side = round(len(table) ** 0.5)
    resizing = _resizing if torch.compiler.is_exporting() else _cached_resizing
    down, across = (resizing(side, cells, table.device) for cells in (rows, columns))
    return across @ (down @ table.reshape(side, -1)).view(rows, side, -1)


def _resizing(before: int, after: int, device: torch.device) -> Tensor:
    """Returns antialiased bicubic resizing along one axis, as a matrix [after, before]."""
    step = before / torch.full((), after, dtype=torch.float32)
    centres = (torch.arange(after)[:, None] + 0.5) * step
    x = ((torch.arange(before) + 0.5 - centres) / step.clamp(min=1)).abs().clamp(max=2)
    weights = torch.where(x < 1, (1.5 * x - 2.5) * x * x + 1, (2 - x) ** 2 * (1 - x) / 2)  # cubic
    return (weights / weights.sum(1, keepdim=True)).to(device)


_cached_resizing = cache(_resizing)
