"""Runs an ONNX file as a network, with onnxruntime on the CPU."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mmvis.base.errors import MmvisError, require_extra
from mmvis.config import Config, with_options
from mmvis.config.compare import differences
from mmvis.config.footage import chosen_keys, faint_options, implied
from mmvis.inference.onnx import FRAME, MIN_SCORE, NEXT_QUERIES, QUERIES
from mmvis.inference.onnx.metadata import read_metadata
from mmvis.model.network import Detections, Network, Past

# These keys affect tracking, but not what the file computes.
_CHANGEABLE = ("test_cfg.tracker.", "data.max_bad_frames")


class OnnxNetwork(Network):
    """Offers an ONNX file to the predictor as if it were a torch network.

    `options` may change only the least score and the tracker of its `stored` config. `buffers`
    replace those of the traced network, by their names in it.
    """

    resizes_frames = True

    def __init__(
        self, path: Path, options: Mapping[str, object], buffers: Mapping[str, Tensor] | None = None
    ) -> None:
        super().__init__()
        constants = {f"network.{name}": x.numpy() for name, x in (buffers or {}).items()}
        self.session = _open(path, constants)
        metadata = read_metadata(self.session.get_modelmeta().custom_metadata_map, path)
        values, origin = metadata.full_config(), f"The config in {path}"
        self.stored, self.config = (with_options(values, x, origin) for x in ({}, options))
        _refuse_changes(values, self.config, path)
        chosen, options = chosen_keys(options), dict(options)
        for further in (implied, faint_options):
            options |= further(self.config, chosen)
            self.config = with_options(values, options, origin)
        self.selection = self.config.test_cfg.detection
        if self.selection.score_thr != self.stored.test_cfg.detection.score_thr:
            least = np.array(self.selection.score_thr, np.float32)
            self.session = _open(path, constants | {MIN_SCORE: least})
        self.classes, self.geometry = metadata.classes, metadata.geometry
        self.mask_threshold = metadata.mask_threshold
        shapes = {given.name: tuple(given.shape) for given in self.session.get_inputs()}
        self.memory_shape = shapes.get(QUERIES)

    def losses(self, batch: Any) -> dict[str, Tensor]:
        """Refuses to train."""
        raise MmvisError("An ONNX file cannot be trained. Use the checkpoint that it came from.")

    def detect(
        self, images: Tensor, sizes: Tensor, scales: Tensor, past: Past | None = None
    ) -> Detections:
        """Finds the objects in a batch of one frame, which the file itself resizes."""
        (frame,) = images.numpy()
        inputs = {FRAME: frame}
        if past:
            inputs[QUERIES] = past.memory.where(~past.starts, 0).numpy()
        names = (output.name for output in self.session.get_outputs())
        outputs = zip(names, self.session.run(None, inputs), strict=True)
        found = {name: torch.from_numpy(array)[None] for name, array in outputs}
        return Detections(memory=found.pop(NEXT_QUERIES, None), **found)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # Its weights cannot change.


def _open(path: Path, constants: Mapping[str, NDArray[Any]]) -> Any:
    """Opens an onnxruntime session, with `constants` in place of the file's initializers."""
    require_extra("onnx", "An ONNX file", "onnxruntime")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
    wrap = onnxruntime.OrtValue.ortvalue_from_numpy
    values = {name: wrap(value) for name, value in constants.items()}
    for name, value in values.items():
        options.add_initializer(name, value)
    try:
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception as error:  # Its errors have no base class of their own.
        cause = str(error).rpartition("failed:")[2].strip().partition("\n")[0]
        raise MmvisError(
            f"{path} is cut off, damaged, or not for this onnxruntime ({cause}). Copy or export "
            "it again."
        ) from None
    session.values = values  # It only borrows their memory.
    return session


def _refuse_changes(stored: dict[str, Any], config: Config, path: Path) -> None:
    fixed = [
        line
        for key, line in differences(stored, config).items()
        if not key.startswith(_CHANGEABLE) and not key.endswith(".score_thr")
    ]
    if lines := "".join(f"  {line}\n" for line in fixed):
        raise MmvisError(
            f"These settings are built into {path}:\n{lines}Export it again with them, or track "
            "with its checkpoint."
        )
