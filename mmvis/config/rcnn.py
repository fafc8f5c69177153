"""Defines the settings of MaskTrack R-CNN, named and nested as in the original's config files."""

from typing import Annotated, Literal

from msgspec import Meta, field, structs

from mmvis.config.geometry import GeometryName
from mmvis.config.sections import (
    Count,
    Fraction,
    Natural,
    NonNegative,
    OpenSection,
    Plugin,
    Positive,
    Section,
)
from mmvis.config.tracker import TrackerConfig, TrackerPlugin

Means = tuple[float, float, float, float]
Stds = tuple[Positive, Positive, Positive, Positive]

# The network


class NormConfig(Section):
    """Sets whether the backbone's batch norms train, and their eps."""

    frozen: bool = False
    eps: NonNegative | None = None


class ResNetConfig(Section):
    """Describes a ResNet or ResNeXt backbone."""

    depth: Literal[10, 18, 34, 50, 101, 152]
    type: Literal["ResNet", "ResNeXt"] = "ResNet"
    frozen_stages: Literal[-1, 0, 1, 2, 3, 4] = -1
    style: Literal["pytorch", "caffe"] = "pytorch"
    # Under 8 channels, torch's strided 1x1 convolutions give wrong gradients or hang on some CPUs.
    base_channels: Annotated[int, Meta(ge=8)] = 64
    groups: Count = 1
    base_width: Count = 4
    normalize: NormConfig = field(default_factory=NormConfig)

    @property
    def out_channels(self) -> tuple[int, ...]:
        """Returns the number of channels of each of the four stages."""
        expansion = 4 if self.depth >= 50 else 1
        return tuple(self.base_channels * expansion * 2**stage for stage in range(4))


class TimmConfig(OpenSection, kw_only=True):
    """Names a timm model as the backbone, with the options for `timm.create_model`."""

    type: Literal["timm"]
    name: str


class NeckConfig(Section):
    """Sets the width of the feature pyramid."""

    out_channels: Annotated[int, Meta(ge=8, multiple_of=8)]


class RpnHeadConfig(Section):
    """Describes the region proposal network and its anchors."""

    feat_channels: Count
    anchor_scales: Annotated[tuple[Positive, ...], Meta(min_length=1)]
    anchor_ratios: Annotated[tuple[Positive, ...], Meta(min_length=1)]
    target_means: Means = (0.0, 0.0, 0.0, 0.0)
    target_stds: Stds = (1.0, 1.0, 1.0, 1.0)


class RoiLayerConfig(Section):
    """Sets RoIAlign's bins along each side, and its samples in each bin."""

    out_size: Annotated[int, Meta(ge=1, le=32)]
    sample_num: Natural = 0


class RoiExtractorConfig(Section):
    """Sets how regions are pooled, and from which level of the pyramid."""

    roi_layer: RoiLayerConfig
    finest_scale: Positive = 56.0


class BoxHeadConfig(Section):
    """Describes the head that classifies proposals and refines their boxes."""

    num_fcs: Count
    fc_out_channels: Count
    target_means: Means = (0.0, 0.0, 0.0, 0.0)
    target_stds: Stds = (0.1, 0.1, 0.2, 0.2)


class TrackHeadConfig(Section):
    """Describes the match head, which embeds objects for tracking."""

    num_fcs: Count
    fc_out_channels: Count


class MaskHeadConfig(Section):
    """Describes the head that predicts masks."""

    num_convs: Count
    conv_out_channels: Count


class ModelConfig(Section):
    """Describes MaskTrack R-CNN's network, part by part."""

    backbone: ResNetConfig | TimmConfig | Plugin
    neck: NeckConfig | Plugin
    rpn_head: RpnHeadConfig | Plugin
    bbox_roi_extractor: RoiExtractorConfig
    bbox_head: BoxHeadConfig | Plugin
    track_head: TrackHeadConfig | Plugin
    mask_roi_extractor: RoiExtractorConfig
    mask_head: MaskHeadConfig | Plugin
    extra_heads: dict[str, Plugin] = field(default_factory=dict)
    pretrained: str | None = None
    geometry: GeometryName | None = None
    num_classes: Count | None = None  # with the background; only compared with the data's
    type: Literal["MaskRCNN"] = "MaskRCNN"

    @property
    def mask_size(self) -> int:
        """Returns the side of a predicted mask, in cells."""
        return 2 * self.mask_roi_extractor.roi_layer.out_size


# Targets and detection


class AssignerConfig(Section):
    """Sets the IoUs at which a box counts as an object or as background."""

    pos_iou_thr: Fraction
    neg_iou_thr: Fraction
    min_pos_iou: Fraction = 0.0


class SamplerConfig(Section):
    """Sets how many boxes of a frame are trained on, and the share of positives."""

    num: Count
    pos_fraction: Fraction
    neg_pos_ub: float = -1.0

    @property
    def max_positives(self) -> int:
        """Returns the most positive boxes that are sampled in a frame."""
        return int(self.num * self.pos_fraction)


class RoiSamplerConfig(SamplerConfig, kw_only=True):
    """Adds to a sampler's settings whether the true boxes serve as proposals too."""

    add_gt_as_proposals: bool


class ProposalConfig(Section):
    """Sets how many proposals are kept before and after NMS."""

    nms_pre: Count
    nms_post: Count
    max_num: Count
    nms_thr: Fraction
    min_bbox_size: NonNegative = 0.0

    def enough_for(self, objects: int) -> "ProposalConfig":
        """Raises the counts, so that they do not hide any of that many objects in a frame.

        A config's own counts suit the original's ten objects. Beyond that each object gets ten
        proposals up to a thousand, which the GPU's fast path takes, and never fewer than three.
        """
        least = min(10 * objects, max(1000, 3 * objects)) if objects > 10 else 0
        names = "nms_pre", "nms_post", "max_num"
        return structs.replace(self, **{name: max(getattr(self, name), least) for name in names})


class RpnTrainConfig(Section):
    """Sets the targets and losses of the region proposal network."""

    assigner: AssignerConfig
    sampler: SamplerConfig
    allowed_border: int
    smoothl1_beta: NonNegative
    pos_weight: float = -1.0


class RoiTrainConfig(Section):
    """Sets the targets and losses of the box, mask and match heads."""

    assigner: AssignerConfig
    sampler: RoiSamplerConfig
    match_negatives: Literal["pair", "batch"] = "pair"
    pos_weight: float = -1.0


class TrainConfig(Section):
    """Holds MaskTrack R-CNN's `train_cfg`."""

    rpn: RpnTrainConfig
    rcnn: RoiTrainConfig
    rpn_proposal: ProposalConfig | None = None
    loss_weights: dict[str, NonNegative] = field(default_factory=dict)


class NmsConfig(Section):
    """Sets the IoU above which NMS drops the lower-scoring box."""

    iou_thr: Fraction


class DetectionConfig(Section):
    """Sets which boxes are kept as detections, and the threshold of their masks."""

    score_thr: Fraction
    nms: NmsConfig
    max_per_img: Count
    mask_thr_binary: Fraction
    max_covered: Fraction = 1.0


class InferenceConfig(Section):
    """Sets how MaskTrack R-CNN detects and tracks."""

    rpn: ProposalConfig
    rcnn: DetectionConfig
    tracker: TrackerConfig | TrackerPlugin = field(default_factory=TrackerConfig)

    @property
    def detection(self) -> DetectionConfig:
        """Returns `rcnn` under the name that this section has in every family."""
        return self.rcnn
