"""Builds the network that a config describes."""

from collections.abc import Sequence

from mmvis.config.geometry import Geometry
from mmvis.config.schema import Config, PluginConfig, QueryConfig, RcnnConfig
from mmvis.model.network import Network
from mmvis.model.plugin import build_plugin_network
from mmvis.model.query.videomt import VidEoMT
from mmvis.model.rcnn.build import build_rcnn


def build_network(config: Config, classes: Sequence[str], trained: Geometry | None) -> Network:
    """Returns a network with fresh weights. `trained` is the geometry of those it is to load."""
    if isinstance(config, RcnnConfig):
        return build_rcnn(config, classes, trained)
    if isinstance(config, PluginConfig):
        return build_plugin_network(config, classes)
    assert isinstance(config, QueryConfig)
    norm, selection = config.data.train.img_norm_cfg, config.test_cfg.detection
    return VidEoMT(config.model, classes, norm, config.train_cfg, selection)
