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
    """Sets whether the backbone's batch norms train, and their eps.

    Attributes:
        frozen: whether the norms' scale and shift stay as they are.
        eps: the norms' eps. With None, it is that of the starting weights.
    """

    frozen: bool = False
    eps: NonNegative | None = None


class ResNetConfig(Section):
    """Describes a ResNet or ResNeXt backbone.

    Attributes:
        depth: the number of layers.
        type: the family of the backbone.
        frozen_stages: how much is frozen: -1 is nothing, 0 is the stem, and n is the stem and n
            stages.
        style: which convolution of a bottleneck has the stride: the 3x3 one (pytorch), or the first
            1x1 one (caffe).
        base_channels: the width of the stem, which is at least 8.
        groups: the number of ResNeXt's groups. The published X101-64x4d has 64.
        base_width: the width of each group. The published X101-64x4d has 4.
        normalize: the settings of the batch norms.
    """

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
    """Names a timm model as the backbone. Its other keys go to `timm.create_model`.

    Attributes:
        type: the word that chooses this kind of backbone.
        name: the model's name in timm, such as convnext_tiny.
    """

    type: Literal["timm"]
    name: str


class NeckConfig(Section):
    """Sets the width of the feature pyramid.

    Attributes:
        out_channels: the number of channels of each map, which is a multiple of 8.
    """

    out_channels: Annotated[int, Meta(ge=8, multiple_of=8)]


class RpnHeadConfig(Section):
    """Describes the region proposal network and its anchors.

    Attributes:
        feat_channels: the width of the hidden convolution.
        anchor_scales: the anchors' sides, in strides of their level.
        anchor_ratios: the anchors' heights over their widths.
        target_means: what is subtracted from the true box deltas.
        target_stds: what the deltas are then divided by.
    """

    feat_channels: Count
    anchor_scales: Annotated[tuple[Positive, ...], Meta(min_length=1)]
    anchor_ratios: Annotated[tuple[Positive, ...], Meta(min_length=1)]
    target_means: Means = (0.0, 0.0, 0.0, 0.0)
    target_stds: Stds = (1.0, 1.0, 1.0, 1.0)


class RoiLayerConfig(Section):
    """Sets the resolution of RoIAlign.

    Attributes:
        out_size: the number of bins along each side. A mask has twice as many cells.
        sample_num: the number of samples along each side of a bin. With 0, there is one for each
            cell of the map.
    """

    out_size: Annotated[int, Meta(ge=1, le=32)]
    sample_num: Natural = 0


class RoiExtractorConfig(Section):
    """Sets how regions are pooled, and from which level of the pyramid.

    Attributes:
        roi_layer: the resolution of RoIAlign.
        finest_scale: half the size in pixels under which a box uses the finest map.
    """

    roi_layer: RoiLayerConfig
    finest_scale: Positive = 56.0


class BoxHeadConfig(Section):
    """Describes the head that classifies proposals and refines their boxes.

    Attributes:
        num_fcs: the number of hidden linear layers.
        fc_out_channels: the width of those layers.
        target_means: what is subtracted from the true box deltas.
        target_stds: what the deltas are then divided by.
    """

    num_fcs: Count
    fc_out_channels: Count
    target_means: Means = (0.0, 0.0, 0.0, 0.0)
    target_stds: Stds = (0.1, 0.1, 0.2, 0.2)


class TrackHeadConfig(Section):
    """Describes the match head, which learns to tell a video's objects apart.

    Attributes:
        num_fcs: the number of linear layers.
        fc_out_channels: the width of those layers, and of an embedding.
    """

    num_fcs: Count
    fc_out_channels: Count


class MaskHeadConfig(Section):
    """Describes the head that predicts masks.

    Attributes:
        num_convs: the number of 3x3 convolutions.
        conv_out_channels: the width of those convolutions.
    """

    num_convs: Count
    conv_out_channels: Count


class ModelConfig(Section):
    """Describes MaskTrack R-CNN's network, part by part.

    The `type` of the backbone, the neck or a head may name a class of your own.

    Attributes:
        backbone: the network that turns a frame into feature maps.
        neck: the feature pyramid.
        rpn_head: the region proposal network.
        bbox_roi_extractor: the pooling for the box head and the match head.
        bbox_head: the box head.
        track_head: the match head.
        mask_roi_extractor: the pooling for the mask head.
        mask_head: the mask head.
        extra_heads: further heads of your own, by name.
        pretrained: the backbone's weights, which are used if `load_from` is None. The word timm
            stands for a timm backbone's own weights.
        geometry: the pixel conventions of boxes and masks that a new run trains in. With None, they
            are those of the starting weights. Weights that are tested or tracked with keep theirs.
        num_classes: the number of classes with the background. The classes come from the annotation
            file, so a number that disagrees only gets a warning.
        type: the word that chooses this model.
    """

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
    num_classes: Count | None = None
    type: Literal["MaskRCNN"] = "MaskRCNN"

    @property
    def mask_size(self) -> int:
        """Returns the side of a predicted mask, in cells."""
        return 2 * self.mask_roi_extractor.roi_layer.out_size


# Targets and detection


class AssignerConfig(Section):
    """Sets the IoUs at which a box counts as an object or as background.

    Attributes:
        pos_iou_thr: the IoU with an object from which a box is positive.
        neg_iou_thr: the IoU under which a box is background.
        min_pos_iou: the least IoU at which an object's own best boxes are positive too.
    """

    pos_iou_thr: Fraction
    neg_iou_thr: Fraction
    min_pos_iou: Fraction = 0.0


class SamplerConfig(Section):
    """Sets how many boxes of a frame are trained on, and the share of positives.

    Attributes:
        num: the number of boxes.
        pos_fraction: the largest share of them that is positive.
        neg_pos_ub: the most negatives for each positive, or -1 for any number.
    """

    num: Count
    pos_fraction: Fraction
    neg_pos_ub: float = -1.0

    @property
    def max_positives(self) -> int:
        """Returns the most positive boxes that are sampled in a frame."""
        return int(self.num * self.pos_fraction)


class RoiSamplerConfig(SamplerConfig, kw_only=True):
    """Sets how many proposals of a frame the heads are trained on.

    It also has the keys of `train_cfg.rpn.sampler`.

    Attributes:
        add_gt_as_proposals: whether the true boxes serve as proposals too.
    """

    add_gt_as_proposals: bool


class ProposalConfig(Section):
    """Sets how many proposals are kept before and after NMS.

    Attributes:
        nms_pre: the most proposals of each level before NMS.
        nms_post: the most proposals of each level after NMS.
        max_num: the most proposals of all levels together.
        nms_thr: the IoU above which NMS drops the lower-scoring proposal.
        min_bbox_size: the least side of a proposal, in pixels.
    """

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
    """Sets the targets and losses of the region proposal network.

    Attributes:
        assigner: which anchors are positive.
        sampler: how many anchors are trained on.
        allowed_border: the pixels by which a trained anchor may stick out of the frame, or -1 for
            any number.
        smoothl1_beta: the error at which the box loss turns from quadratic to linear.
        pos_weight: the weight of positives in the class loss. A value of 0 or less stands for 1.
    """

    assigner: AssignerConfig
    sampler: SamplerConfig
    allowed_border: int
    smoothl1_beta: NonNegative
    pos_weight: float = -1.0


class RoiTrainConfig(Section):
    """Sets the targets and losses of the box, mask and match heads.

    Attributes:
        assigner: which proposals are positive.
        sampler: how many proposals are trained on.
        match_negatives: what the match head learns to tell an object from: the other objects of its
            pair of frames, or also those of the batch's other videos.
        pos_weight: the weight of positives in the class loss. A value of 0 or less stands for 1.
    """

    assigner: AssignerConfig
    sampler: RoiSamplerConfig
    match_negatives: Literal["pair", "batch"] = "pair"
    pos_weight: float = -1.0


class TrainConfig(Section):
    """Sets the targets and losses of MaskTrack R-CNN.

    Attributes:
        rpn: the training of the region proposal network.
        rcnn: the training of the heads.
        rpn_proposal: the proposals in training. With None, they are as in `test_cfg.rpn`.
        loss_weights: a factor for any loss by its name, as in `dict(loss_mask=2)`.
    """

    rpn: RpnTrainConfig
    rcnn: RoiTrainConfig
    rpn_proposal: ProposalConfig | None = None
    loss_weights: dict[str, NonNegative] = field(default_factory=dict)


class NmsConfig(Section):
    """Sets the non-maximum suppression (NMS) of detections.

    Attributes:
        iou_thr: the IoU above which the lower-scoring box is dropped.
    """

    iou_thr: Fraction


class DetectionConfig(Section):
    """Sets which boxes are kept as detections, and the threshold of their masks.

    Attributes:
        score_thr: the least score of a detection.
        max_per_img: the most detections in a frame.
        nms: the suppression of overlapping boxes.
        mask_thr_binary: the probability above which a pixel belongs to a mask.
        max_covered: the largest share of a detection's mask that better detections may cover before
            it is dropped. Those of another class count only above a box IoU of 0.3, so nested
            classes stay. With 1, none is dropped.
    """

    score_thr: Fraction
    nms: NmsConfig
    max_per_img: Count
    mask_thr_binary: Fraction
    max_covered: Fraction = 1.0


class InferenceConfig(Section):
    """Sets how MaskTrack R-CNN detects and tracks.

    Attributes:
        rpn: the proposals at test.
        rcnn: the detections. `test_cfg.detection` is another name for this key.
        tracker: the linking of detections into tracks.
    """

    rpn: ProposalConfig
    rcnn: DetectionConfig
    tracker: TrackerConfig | TrackerPlugin = field(default_factory=TrackerConfig)

    @property
    def detection(self) -> DetectionConfig:
        """Returns `rcnn` under the name that this section has in every family."""
        return self.rcnn
