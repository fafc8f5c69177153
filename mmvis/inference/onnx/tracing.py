"""Turns a network into an ONNX model, by tracing it and its preprocessing and joining the two."""

import copy
import re
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from typing import Any

import numpy as np
import onnx
import torch
from msgspec.structs import replace
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from onnxscript import opset18
from torch import Tensor, nn

from mmvis import __version__
from mmvis.base.errors import MmvisError
from mmvis.config import Config
from mmvis.data.batch import round_up
from mmvis.inference.onnx import FRAME, MIN_SCORE, NEXT_QUERIES, QUERIES
from mmvis.inference.onnx.metadata import describe
from mmvis.inference.onnx.preprocessing import Preprocessing
from mmvis.model.network import Network, Past

OPSET = 18  # the first whose Resize antialiases
_IR_VERSION = 8  # of that opset's release, so that runtimes as old can open the file
_EXPORTER = re.compile(r"[/\\](torch|onnx\w*|sympy)[/\\]|^<|contextlib")  # its own files
_NETWORK_INPUTS = ("images", "sizes", "scales")


def trace(network: Network, config: Config) -> onnx.ModelProto:
    """Returns the ONNX model of a network that is fused, in fp32 and on the CPU."""
    split = config.data.test
    width, height = round_up(split.scales[0], split.size_divisor)
    # The tracer would assume that equal sides are always equal, and that a side of 1 cell is fixed.
    height = max(height, 2 * split.size_divisor)
    canvas = torch.zeros(1, height, max(width, height + split.size_divisor), 3, dtype=torch.uint8)

    preprocessing = Preprocessing(split, network.geometry)
    first = _traced(preprocessing, {FRAME: canvas[0]}, {0: "height", 1: "width"}, _NETWORK_INPUTS)

    prepared = (canvas, torch.tensor([[width, height]]), torch.ones(1, 2))
    inputs = dict(zip(_NETWORK_INPUTS, prepared, strict=True)) | {MIN_SCORE: torch.tensor(0.0)}
    if network.memory_shape:
        inputs[QUERIES] = torch.zeros(network.memory_shape)
    detector = _DetectOneFrame(network)
    rows, columns = (split.size_divisor * torch.export.Dim(name) for name in ("rows", "columns"))
    second = _traced(detector, inputs, {1: rows, 2: columns}, list(detector(*inputs.values())))

    first = onnx.compose.add_prefix(first, "preprocessing/", rename_inputs=False)
    links = [(f"preprocessing/{name}", name) for name in _NETWORK_INPUTS]
    model = onnx.compose.merge_models(
        first, second, links, name="mmvis", producer_name="mmvis", producer_version=__version__
    )
    # The least score was traced as an input, to become a constant that clients can replace.
    model.graph.input.remove(next(x for x in model.graph.input if x.name == MIN_SCORE))
    least = np.array(network.selection.score_thr, np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(least, MIN_SCORE))
    onnx.helper.set_model_props(model, describe(network, config))
    return model


class _DetectOneFrame(nn.Module):
    """Wraps `Network.detect` for one frame, with named outputs and the least score as an input."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(
        self,
        images: Tensor,
        sizes: Tensor,
        scales: Tensor,
        min_score: Tensor,
        queries: Tensor | None = None,
    ) -> dict[str, Tensor]:
        network = copy.copy(self.network)
        network.selection = replace(network.selection, score_thr=min_score)
        past = None if queries is None else Past(queries, torch.tensor([False]))
        found = network.detect(images, sizes, scales, past)
        fields = found._replace(mask_windows=found.windows())._asdict()
        fields[NEXT_QUERIES] = fields.pop("memory")
        return {name: x[0] for name, x in fields.items() if x is not None}


def _traced(
    module: nn.Module, inputs: dict[str, Tensor], sides: dict[int, Any], outputs: Sequence[str]
) -> onnx.ModelProto:
    """Exports a module to ONNX. `sides` are the dimensions of the first input that vary."""
    with _reporting_failure():
        program = torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=[sides, *[None] * (len(inputs) - 1)],
            opset_version=OPSET,
            custom_translation_table={torch.ops.aten.sort.stable: _stable_sort},
            verbose=False,
        )
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # They quote the source, with its paths.
    program.model.ir_version = _IR_VERSION
    return program.model_proto


@contextmanager
def _reporting_failure() -> Iterator[None]:
    """Turns the exporter's pages of advice and graphs into one message."""
    try:
        with redirect_stderr(StringIO()), warnings.catch_warnings(action="ignore"):
            yield
    except torch.onnx.OnnxExporterError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        frames = traceback.extract_tb(cause.__traceback__)
        inside = [frame for frame in frames if not _EXPORTER.search(frame.filename)]
        place = f" at line {inside[-1].lineno} of {inside[-1].filename}" if inside else ""
        raise MmvisError(
            f"The network cannot be exported{place}: {str(cause).strip().partition(chr(10))[0]}\n"
            "A part must use operations that ONNX has, and not branch on a tensor's values. "
            "Rewrite it, or track with the checkpoint."
        ) from None


def _stable_sort(x: Any, stable: bool = True, dim: int = -1, descending: bool = False) -> Any:
    """Translates a stable sort into ONNX's TopK, which keeps equal values in their order."""
    dim %= len(x.shape)
    return opset18.TopK(x, opset18.Shape(x, start=dim, end=dim + 1), axis=dim, largest=descending)
