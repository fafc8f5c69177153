"""From a file of weights to a model that tracks."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch

from mmvis.base.errors import MmvisError, counted
from mmvis.base.paths import is_onnx
from mmvis.checkpoint.published import DEFAULT_MODEL
from mmvis.checkpoint.restore import restore_model
from mmvis.checkpoint.sources import fetch
from mmvis.checkpoint.stored_config import refuse_code, refuse_stored_code
from mmvis.checkpoint.weights import read_weights
from mmvis.config import Config
from mmvis.inference.chosen_classes import keep_classes
from mmvis.inference.footage_config import footage_config
from mmvis.inference.onnx.network import OnnxNetwork
from mmvis.inference.predictor import Predictor
from mmvis.inference.streams import Model
from mmvis.model.network import Network
from mmvis.ops.device import Compute, use_gpu
from mmvis.ops.health import check_machine
from mmvis.tracking.tracks import new_tracker

log = logging.getLogger(__name__)


def load_model(
    checkpoint: str | Path = DEFAULT_MODEL,
    *,
    classes: Sequence[str] | None = None,
    device: str | torch.device | None = None,
    config: str | Path | None = None,
    options: Mapping[str, object] | None = None,
    trust_code: bool = False,
) -> Model:
    """A model for tracking.

    Args:
        checkpoint: a file (ONNX too), a name from `mmvis models`, a URL or hf://OWNER/REPOSITORY.
        classes: find only these.
        device: "cpu", "cuda" or "cuda:N". By default, the GPU if there is one.
        config: in place of the checkpoint's own or, for another project's, the default config.
        options: settings by dotted key, as in `{"test_cfg.detection.max_per_img": 30}`.
        trust_code: import the classes, from outside mmvis, that the checkpoint's config names.
    """
    classes = [classes] if isinstance(classes, str) else classes
    return ModelChoice(str(checkpoint), classes, config, options or {}, trust_code).load(device)


@dataclass(frozen=True)
class ModelChoice:
    """The arguments of `load_model`, and the room that `mmvis track --count` needs."""

    source: str
    classes: Sequence[str] | None = None
    config: str | Path | None = None
    options: Mapping[str, object] = field(default_factory=dict)
    trust_code: bool = False
    room: int = 0  # A checkpoint's limit of objects is raised to this, unless `options` set it.

    def load(self, device: str | torch.device | None) -> Model:
        exported = is_onnx(Path(self.source))
        if exported and str(device or "cpu") != "cpu":
            raise MmvisError(f"ONNX files run on the CPU. For {device}, give the checkpoint.")
        if not (on_cpu := exported or str(device) == "cpu"):
            check_machine(ranks=1)
            if device is not None:
                use_gpu(str(device))
        with Compute.choose("auto", on_cpu=on_cpu).warming_up():
            network, config = self._exported() if exported else self.network()
            compute = Compute.choose(config.precision, config.cudnn_benchmark, on_cpu)
            log.info("Tracking on %s%s", compute, ", with onnxruntime" * exported)
            return Model(Predictor(network, config.data.test, config.data, compute), config)

    def network(self) -> tuple[Network, Config]:
        """That of a checkpoint, with the settings that suit footage."""
        weights = read_weights(fetch(self.source))
        config = footage_config(weights, self.config, self.options, self.room)
        if not self.config and not self.trust_code:
            refuse_stored_code(weights, config.model, config.test_cfg)
        new_tracker(config.test_cfg.tracker)  # so that a wrong option is refused now
        network = restore_model(config, weights, expected=[])
        if self.classes is not None:
            keep_classes(network, self.classes)
        return network, config

    def _exported(self) -> tuple[Network, Config]:
        if self.config or self.classes is not None:
            flag = "--config" if self.config else "--classes"
            raise MmvisError(f"{flag} cannot change {self.source}. Give it to mmvis export.")
        network = OnnxNetwork(path := fetch(self.source), self.options)
        tracker = network.config.test_cfg.tracker
        if not self.trust_code:  # The network's own parts need no code any more.
            refuse_code(path, network.stored, tracker)
        new_tracker(tracker)
        if self.room > (limit := network.selection.max_per_img):
            log.warning(
                "%s finds at most %s in a frame. To leave room for --count, export it "
                "again with --max-objects %d.",
                *(self.source, counted(limit, "object"), self.room),
            )
        return network, network.config
