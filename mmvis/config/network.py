"""Defines the settings of a whole network that is a user's own."""

from typing import ClassVar

from msgspec import field

from mmvis.config.query import SelectionConfig
from mmvis.config.sections import NonNegative, Plugin, Section
from mmvis.config.tracker import TrackerConfig, TrackerPlugin


class NetworkPlugin(Plugin, kw_only=True):
    """Names a user's subclass of `Network`, with the options for its constructor."""

    pretrained: str | None = None  # weights for its `backbone`

    # mmvis knows nothing of its parts. A key of either name is one of its options.
    backbone: ClassVar[None] = None
    num_classes: ClassVar[None] = None


class PluginTrainConfig(Section):
    """Weights the losses of a user's network."""

    loss_weights: dict[str, NonNegative] = field(default_factory=dict)


class PluginInferenceConfig(Section):
    """Sets how a user's network detects, and how its detections are linked."""

    detection: SelectionConfig = field(default_factory=SelectionConfig)
    tracker: TrackerConfig | TrackerPlugin = field(default_factory=TrackerConfig)
