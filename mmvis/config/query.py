"""Defines the settings of VidEoMT, the query model."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta, field

from mmvis.config.sections import Count, Fraction, Natural, NonNegative, Section
from mmvis.config.tracker import QueryTrackerConfig, TrackerPlugin

HEAD_WIDTH = 64
MOST_QUERIES = 1024  # as in csrc/assign.cu


class VitConfig(Section):
    """Sets the size of the vision transformer.

    Attributes:
        width: the number of channels, which is a multiple of 64.
        depth: the number of blocks.
        registers: the number of register tokens.
        grid: the side of the table of positions, in patches.
    """

    width: Annotated[int, Meta(ge=HEAD_WIDTH, le=1536, multiple_of=HEAD_WIDTH)]
    depth: Count
    registers: Natural = 4
    grid: Count = 40


class QueryModelConfig(Section):
    """Describes VidEoMT's network.

    Attributes:
        type: the word that chooses this model.
        backbone: the vision transformer.
        queries: the number of queries, which is the most objects in a clip.
        query_blocks: how many of the last blocks see the queries.
        pretrained: DINOv2's weights, which are used if `load_from` is None.
    """

    type: Literal["VidEoMT"]
    backbone: VitConfig
    queries: Annotated[int, Meta(ge=1, le=MOST_QUERIES)]
    query_blocks: Count
    pretrained: str | None = None

    num_classes: ClassVar[None] = None  # Only the original's configs state it.


class QueryTrainConfig(Section):
    """Sets how VidEoMT's queries are matched to objects, and how its losses are computed.

    Attributes:
        matching: whether an object gets its query by the first frame that shows it, or by the whole
            clip.
        auxiliary: whether a prediction from the input of each query block is trained too.
        points: the number of points at which a mask is compared with the truth.
        loss_weights: factors for `loss_cls`, `loss_mask` and `loss_dice`, which already weigh 2, 5
            and 5.
    """

    matching: Literal["first_frame", "clip"] = "first_frame"
    auxiliary: bool = True
    points: Annotated[int, Meta(ge=4)] = 12544
    loss_weights: dict[str, NonNegative] = field(default_factory=dict)


class SelectionConfig(Section):
    """Sets which of a frame's candidates are kept as detections.

    Attributes:
        score_thr: the least score of a detection.
        max_per_img: the most detections in a frame. A tracker with `whole_video` and `max_results`
            gets all queries instead, as in the paper.
        max_covered: the largest share of a detection's mask that better detections may cover, as in
            the R-CNN's `test_cfg.rcnn`.
    """

    score_thr: Fraction = 0.0
    max_per_img: Count = 20
    max_covered: Fraction = 1.0


class QueryInferenceConfig(Section):
    """Sets how VidEoMT detects and tracks.

    Attributes:
        detection: which candidates become detections.
        tracker: the linking of detections into tracks.
    """

    detection: SelectionConfig = field(default_factory=SelectionConfig)
    tracker: QueryTrackerConfig | TrackerPlugin = field(default_factory=QueryTrackerConfig)
