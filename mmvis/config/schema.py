"""The typed settings. Names and nesting are those of the original's config files.

docs/config.md explains the keys. Limits that a type cannot express are in check.py.
"""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, field

from mmvis.config.geometry import GeometryName

Count = Annotated[int, Meta(ge=1)]
Natural = Annotated[int, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
# Not tuple[Count, Count]: in a union with Count, that crashes msgspec 0.23.
Scale = Annotated[tuple[Count, ...], Meta(min_length=2, max_length=2)]
Means = tuple[float, float, float, float]
Stds = tuple[Positive, Positive, Positive, Positive]
Precision = Literal["auto", "fp32", "fp16", "bf16"]
ClassSet = Literal["coco", "ytvis2019", "ytvis2021", "ovis"]


class Section(msgspec.Struct, forbid_unknown_fields=True):
    """A dict of a config file."""


# The network


class NormConfig(Section):
    type: Literal["BN"] = "BN"
    frozen: bool = False
    eps: NonNegative | None = None


class BackboneConfig(Section):
    depth: Literal[18, 34, 50, 101, 152]
    type: Literal["ResNet", "ResNeXt"] = "ResNet"
    frozen_stages: Literal[-1, 0, 1, 2, 3, 4] = -1
    style: Literal["pytorch", "caffe"] = "pytorch"
    # Under 8 channels, torch's strided 1x1 convolutions give wrong gradients or hang on some CPUs.
    base_channels: Annotated[int, Meta(ge=8)] = 64
    groups: Count = 1
    base_width: Count = 4
    normalize: NormConfig = field(default_factory=NormConfig)
    num_stages: int = 4
    out_indices: tuple[int, ...] = (0, 1, 2, 3)
    norm_eval: bool = True
    with_cp: bool = False

    @property
    def out_channels(self) -> tuple[int, ...]:
        expansion = 4 if self.depth >= 50 else 1
        return tuple(self.base_channels * expansion * 2**stage for stage in range(4))


class NeckConfig(Section):
    out_channels: Annotated[int, Meta(ge=8, multiple_of=8)]
    in_channels: tuple[int, ...] | None = None
    num_outs: int = 5
    type: Literal["FPN"] = "FPN"


class RpnHeadConfig(Section):
    feat_channels: Count
    anchor_scales: Annotated[tuple[Positive, ...], Meta(min_length=1)]
    anchor_ratios: Annotated[tuple[Positive, ...], Meta(min_length=1)]
    anchor_strides: tuple[int, ...] = (4, 8, 16, 32, 64)
    target_means: Means = (0.0, 0.0, 0.0, 0.0)
    target_stds: Stds = (1.0, 1.0, 1.0, 1.0)
    in_channels: int | None = None
    use_sigmoid_cls: bool = True
    type: Literal["RPNHead"] = "RPNHead"


class RoiLayerConfig(Section):
    out_size: Annotated[int, Meta(ge=1, le=32)]
    sample_num: Natural = 0
    type: Literal["RoIAlign"] = "RoIAlign"


class RoiExtractorConfig(Section):
    roi_layer: RoiLayerConfig
    finest_scale: Positive = 56.0
    featmap_strides: tuple[int, ...] = (4, 8, 16, 32)
    out_channels: int | None = None
    type: Literal["SingleRoIExtractor"] = "SingleRoIExtractor"


class BoxHeadConfig(Section):
    num_fcs: Count
    fc_out_channels: Count
    target_means: Means = (0.0, 0.0, 0.0, 0.0)
    target_stds: Stds = (0.1, 0.1, 0.2, 0.2)
    num_classes: Count | None = None
    in_channels: int | None = None
    roi_feat_size: int | None = None
    reg_class_agnostic: bool = False
    type: Literal["SharedFCBBoxHead"] = "SharedFCBBoxHead"


class TrackHeadConfig(Section):
    num_fcs: Count
    fc_out_channels: Count
    match_coeff: tuple[float, float, float] | None = None
    bbox_dummy_iou: float = 0.0
    in_channels: int | None = None
    roi_feat_size: int | None = None
    with_avg_pool: bool = False
    dynamic: bool = True
    type: Literal["TrackHead"] = "TrackHead"


class MaskHeadConfig(Section):
    num_convs: Count
    conv_out_channels: Count
    num_classes: Count | None = None
    in_channels: int | None = None
    class_agnostic: bool = False
    type: Literal["FCNMaskHead"] = "FCNMaskHead"


class ModelConfig(Section):
    backbone: BackboneConfig
    neck: NeckConfig
    rpn_head: RpnHeadConfig
    bbox_roi_extractor: RoiExtractorConfig
    bbox_head: BoxHeadConfig
    track_head: TrackHeadConfig
    mask_roi_extractor: RoiExtractorConfig
    mask_head: MaskHeadConfig
    pretrained: str | None = None
    geometry: GeometryName | None = None
    type: Literal["MaskRCNN"] = "MaskRCNN"


# Targets and detection


class AssignerConfig(Section):
    pos_iou_thr: Fraction
    neg_iou_thr: Fraction
    min_pos_iou: Fraction = 0.0
    ignore_iof_thr: float = -1.0
    type: Literal["MaxIoUAssigner"] = "MaxIoUAssigner"


class SamplerConfig(Section):
    num: Count
    pos_fraction: Fraction
    add_gt_as_proposals: bool
    neg_pos_ub: float = -1.0
    type: Literal["RandomSampler"] = "RandomSampler"

    @property
    def max_positives(self) -> int:
        return int(self.num * self.pos_fraction)


class ProposalConfig(Section):
    nms_pre: Count
    nms_post: Count
    max_num: Count
    nms_thr: Fraction
    min_bbox_size: NonNegative = 0.0
    nms_across_levels: bool = False


class RpnTrainConfig(Section):
    assigner: AssignerConfig
    sampler: SamplerConfig
    allowed_border: int
    smoothl1_beta: NonNegative
    pos_weight: float = -1.0
    debug: bool = False


class RoiTrainConfig(Section):
    assigner: AssignerConfig
    sampler: SamplerConfig
    mask_size: int | None = None
    match_negatives: Literal["pair", "batch"] = "pair"
    pos_weight: float = -1.0
    debug: bool = False


class TrainConfig(Section):
    rpn: RpnTrainConfig
    rcnn: RoiTrainConfig
    rpn_proposal: ProposalConfig | None = None


class NmsConfig(Section):
    iou_thr: Fraction
    type: Literal["nms"] = "nms"


class DetectionConfig(Section):
    score_thr: Fraction
    nms: NmsConfig
    max_per_img: Count
    mask_thr_binary: Fraction
    max_covered: Fraction = 1.0


class TrackerConfig(Section):
    conflicts: Literal["drop", "reassign"] = "drop"
    similarity: Literal["product", "cosine"] = "product"
    motion_weight: NonNegative = 0.0
    open_thr: Fraction = 0.0
    momentum: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    max_age: Natural | None = None
    max_tracks: Count | None = None
    classes_per_track: Count | None = None
    length_power: NonNegative = 0.0


class InferenceConfig(Section):
    rpn: ProposalConfig
    rcnn: DetectionConfig
    tracker: TrackerConfig = field(default_factory=TrackerConfig)


# Data


class ImageNormConfig(Section):
    mean: tuple[float, float, float]
    std: tuple[Positive, Positive, Positive]
    to_rgb: bool = True


class SplitConfig(Section):
    ann_file: str | Annotated[tuple[str, ...], Meta(min_length=1)]
    img_prefix: str | tuple[str, ...]
    img_scale: Annotated[tuple[Count | Scale, ...], Meta(min_length=1, max_length=2)]
    img_norm_cfg: ImageNormConfig
    size_divisor: Annotated[int, Meta(ge=32, multiple_of=32)] = 32
    flip_ratio: Fraction = 0.0
    overhead: bool = False
    least_crop: Annotated[float, Meta(gt=0, le=1)] = 1.0
    colour_jitter: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    with_empty: bool = False
    repeat: Count = 1
    aug_ref_bbox_param: tuple[NonNegative, Annotated[float, Meta(ge=0, lt=1)]] | None = None
    extra_aug: dict[str, object] | None = None
    resize_keep_ratio: bool = True
    with_mask: bool = True
    with_crowd: bool = True
    with_label: bool = True
    with_track: bool = True
    test_mode: bool = False
    type: Literal["YTVOSDataset"] = "YTVOSDataset"

    @property
    def scales(self) -> list[tuple[int, int]]:
        """One or two (long side, short side) limits."""
        sides = [side for side in self.img_scale if isinstance(side, int)]
        pairs = [pair for pair in self.img_scale if isinstance(pair, tuple)]
        return [(max(pair), min(pair)) for pair in pairs or [tuple(sides)]]

    @property
    def sources(self) -> list[tuple[str, str]]:
        """Each annotation file with its image root."""
        files = [self.ann_file] if isinstance(self.ann_file, str) else self.ann_file
        if isinstance(self.img_prefix, str):
            return [(file, self.img_prefix) for file in files]
        return list(zip(files, self.img_prefix, strict=True))


class DataConfig(Section):
    imgs_per_gpu: Count
    train: SplitConfig
    val: SplitConfig
    test: SplitConfig
    pairs_per_step: Count | None = None
    frames_per_gpu: Count = 16
    workers_per_gpu: Natural = 2
    max_bad_frames: Natural = 10


# The run


class OptimizerConfig(Section):
    type: Literal["SGD", "AdamW"]
    lr: Positive
    weight_decay: NonNegative = 0.0
    momentum: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    nesterov: bool = False
    backbone_lr_mult: Positive = 1.0


class ClipConfig(Section):
    max_norm: Positive
    norm_type: Positive = 2.0


class UpdateConfig(Section):
    grad_clip: ClipConfig | None = None


class ScheduleConfig(Section):
    step: Count | tuple[Count, ...] | None = None
    gamma: Positive = 0.1
    warmup: Literal["constant", "linear", "exp"] | None = None
    warmup_iters: Natural = 0
    warmup_ratio: Annotated[float, Meta(gt=0, le=1)] = 0.1
    policy: Literal["step", "cosine"] = "step"


class CheckpointConfig(Section):
    interval: Count = 1
    minutes: Positive = 5.0
    max_keep_ckpts: Annotated[int, Meta(ge=2)] | None = 3


class HookConfig(Section):
    type: Literal["TextLoggerHook", "TensorboardLoggerHook"]


class LogConfig(Section):
    interval: Count = 50
    hooks: tuple[HookConfig, ...] = field(default_factory=lambda: (HookConfig("TextLoggerHook"),))


class DistConfig(Section):
    backend: Literal["nccl", "gloo"] = "nccl"


class Config(Section):
    model: ModelConfig
    train_cfg: TrainConfig
    test_cfg: InferenceConfig
    data: DataConfig
    optimizer: OptimizerConfig
    lr_config: ScheduleConfig
    total_epochs: Count
    work_dir: Annotated[str, Meta(min_length=1)]
    optimizer_config: UpdateConfig = field(default_factory=UpdateConfig)
    checkpoint_config: CheckpointConfig = field(default_factory=CheckpointConfig)
    log_config: LogConfig = field(default_factory=LogConfig)
    dist_params: DistConfig = field(default_factory=DistConfig)
    load_from: str | None = None
    resume_from: str | None = None
    checkpoint_classes: ClassSet | None = None
    seed: Annotated[int, Meta(ge=0, lt=2**32)] | None = None
    precision: Precision = "auto"
    cudnn_benchmark: bool = False
    log_level: Literal["DEBUG", "INFO", "WARNING", "WARN", "ERROR"] = "INFO"
    workflow: tuple[tuple[str, int], ...] = (("train", 1),)
