"""Lets an operation take another form when it is exported to ONNX."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def writing_onnx() -> bool:
    """Returns whether the network is being traced for an ONNX file."""
    return torch.compiler.is_exporting() and torch.onnx.is_in_onnx_export()


def operator(
    name: str,
    inputs: Sequence[Tensor | None],
    shape: Sequence[int],
    dtype: torch.dtype,
    **attributes: Any,
) -> Tensor:
    """Adds one of ONNX's standard operators to the trace, and returns its symbolic output."""
    return torch.onnx.ops.symbolic(name, inputs, attributes, dtype=dtype, shape=shape)
