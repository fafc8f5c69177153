"""Loads a file of weights as a model that tracks."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch

from mmvis.base.errors import MmvisError
from mmvis.base.paths import is_onnx
from mmvis.checkpoint.published import DEFAULT_MODEL
from mmvis.checkpoint.restore import restore_model
from mmvis.checkpoint.sources import fetch
from mmvis.checkpoint.stored_config import config_for, refuse_code, refuse_stored_code
from mmvis.checkpoint.weights import Weights, read_weights
from mmvis.config import Config, stated_keys
from mmvis.config.footage import (
    chosen_keys,
    faint_options,
    footage_keys,
    footage_options,
    sure_score,
)
from mmvis.inference.chosen_classes import keep_classes
from mmvis.inference.onnx.network import OnnxNetwork
from mmvis.inference.predictor import Predictor
from mmvis.inference.streams import Model
from mmvis.labels.sizes import bounds_of
from mmvis.model.network import Network
from mmvis.ops.device import Compute, use_gpu
from mmvis.ops.health import check_machine
from mmvis.tracking.linking import build_tracker

log = logging.getLogger(__name__)


def load_model(
    checkpoint: str | Path = DEFAULT_MODEL,
    *,
    classes: Sequence[str] | None = None,
    size: int | tuple[int, int] | None = None,
    min_score: float | None = None,
    max_objects: int | None = None,
    device: str | torch.device | None = None,
    config: str | Path | None = None,
    options: Mapping[str, object] | None = None,
    trust_code: bool = False,
) -> Model:
    """Loads a model for tracking, with the defaults of `mmvis track`.

    Args:
        checkpoint: a file (ONNX too), a name from `mmvis models`, a URL or hf://OWNER/REPOSITORY.
        classes: the only classes to find. By default, it finds all of the model's.
        size: the long side to scale frames to, or a width and a height for them to fit.
        min_score: the least score of a detection, from 0 to 1. By default, one of 0.3 or less may
            only continue a track, and one of 0.1 or less is dropped.
        max_objects: the most objects in a frame. By default, there is room for all that it holds.
        device: "cpu", "cuda" or "cuda:N". By default, the GPU if there is one. A GPU that you name
            becomes torch's current one.
        config: a config to use in place of the checkpoint's own. For another project's weights,
            it replaces the default config.
        options: settings by dotted key, as in `{"test_cfg.tracker.max_age": 30}`.
        trust_code: whether to import the classes from outside mmvis that the checkpoint names.

    Returns:
        A `Model`, whose `track` takes a video.
    """
    classes = [classes] if isinstance(classes, str) else classes
    bounds = None if size is None else bounds_of(size)
    chosen = {**(options or {}), **footage_keys(bounds, min_score, max_objects)}
    return ModelChoice(str(checkpoint), classes, config, chosen, trust_code).load(device)


@dataclass(frozen=True)
class ModelChoice:
    """Holds the arguments of `load_model`, and loads the model that they describe."""

    source: str
    classes: Sequence[str] | None = None
    config: str | Path | None = None
    options: Mapping[str, object] = field(default_factory=dict)
    trust_code: bool = False

    @property
    def chosen(self) -> set[str]:
        """Returns the keys that the user has set, in the options or in the config."""
        return chosen_keys(self.options, stated_keys(self.config) if self.config else set())

    @property
    def limits_objects(self) -> bool:
        """Tells whether the limit of objects in a frame is the user's own, or an ONNX file's."""
        return is_onnx(Path(self.source)) or "test_cfg.detection.max_per_img" in self.chosen

    def load(self, device: str | torch.device | None) -> Model:
        """Loads the model onto a device. By default, that is the GPU if there is one."""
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
            log.info("Tracking on %s%s", compute, ", with onnxruntime" if exported else "")
            room = not self.limits_objects, sure_score(config)
            return Model(Predictor(network, config.data.test, config.data, compute, *room), config)

    def settings(self, weights: Weights, with_faint: bool = True) -> Config:
        """Returns the config for footage. Options win over `config`, and that over the defaults."""
        chosen, options = self.chosen, dict(self.options)
        options = footage_options(config_for(weights, self.config, options), chosen) | options
        if with_faint:
            options |= faint_options(config_for(weights, self.config, options), chosen)
        return config_for(weights, self.config, options)

    def network(self, with_faint: bool = True) -> tuple[Network, Config]:
        """Builds a checkpoint's network, with the settings that suit footage."""
        weights = read_weights(fetch(self.source))
        config = self.settings(weights, with_faint)
        if not self.config and not self.trust_code:
            refuse_stored_code(weights, config.model, config.test_cfg)
        build_tracker(config.test_cfg.tracker)  # so that a wrong option is refused now
        network = restore_model(config, weights, expected=[])
        network.make_room(config.test_cfg.detection.max_per_img)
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
        build_tracker(tracker)
        return network, network.config
