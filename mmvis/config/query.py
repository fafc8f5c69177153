"""Defines the settings of VidEoMT, the query model."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta, field

from mmvis.config.sections import Count, Fraction, Natural, NonNegative, Section
from mmvis.config.tracker import QueryTrackerConfig, TrackerPlugin

HEAD_WIDTH = 64
MOST_QUERIES = 1024  # as in csrc/assign.cu


class VitConfig(Section):
    """Sets the size of the vision transformer."""

    width: Annotated[int, Meta(ge=HEAD_WIDTH, le=1536, multiple_of=HEAD_WIDTH)]
    depth: Count
    registers: Natural = 4
    grid: Count = 40  # the side of the table of positions, in patches


class QueryModelConfig(Section):
    """Describes VidEoMT's network."""

    type: Literal["VidEoMT"]
    backbone: VitConfig
    queries: Annotated[int, Meta(ge=1, le=MOST_QUERIES)]
    query_blocks: Count
    pretrained: str | None = None

    num_classes: ClassVar[None] = None  # Only the original's configs state it.


class QueryTrainConfig(Section):
    """Sets how queries are matched to objects, and how the losses are computed."""

    matching: Literal["first_frame", "clip"] = "first_frame"
    auxiliary: bool = True
    points: Annotated[int, Meta(ge=4)] = 12544
    loss_weights: dict[str, NonNegative] = field(default_factory=dict)


class SelectionConfig(Section):
    """Sets which of a frame's candidates are kept as detections."""

    score_thr: Fraction = 0.0
    max_per_img: Count = 20
    max_covered: Fraction = 1.0


class QueryInferenceConfig(Section):
    """Sets how VidEoMT detects and tracks."""

    detection: SelectionConfig = field(default_factory=SelectionConfig)
    tracker: QueryTrackerConfig | TrackerPlugin = field(default_factory=QueryTrackerConfig)
