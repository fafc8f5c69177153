"""Defines the settings of a run. docs/config.md explains the keys.

Limits that a type cannot express are in check.py.
"""

from typing import Annotated, Literal

from msgspec import Meta, field

from mmvis.base.errors import MmvisError
from mmvis.config.network import NetworkPlugin, PluginInferenceConfig, PluginTrainConfig
from mmvis.config.query import QueryInferenceConfig, QueryModelConfig, QueryTrainConfig
from mmvis.config.rcnn import InferenceConfig, ModelConfig, TrainConfig
from mmvis.config.sections import (
    BelowOne,
    Count,
    Fraction,
    Natural,
    NonNegative,
    OpenSection,
    Plugin,
    Positive,
    Section,
)

# Not tuple[Count, Count]: in a union with Count, that crashes msgspec 0.23.
Scale = Annotated[tuple[Count, ...], Meta(min_length=2, max_length=2)]
Precision = Literal["auto", "fp32", "fp16", "bf16"]
Warmup = Literal["constant", "linear", "exp"]
ClassSet = Literal["coco", "ytvis2019", "ytvis2021", "ovis"]

# Data


class ImageNormConfig(Section):
    """Sets how a frame's channels are ordered and normalised."""

    mean: tuple[float, float, float]
    std: tuple[Positive, Positive, Positive]
    to_rgb: bool = True


class SplitConfig(Section):
    """Names the files of one split of the data, and the size that its frames are scaled to."""

    ann_file: str | Annotated[tuple[str, ...], Meta(min_length=1)] | None
    img_prefix: str | tuple[str, ...]
    img_scale: Annotated[tuple[Count | Scale, ...], Meta(min_length=1, max_length=2)]
    size_divisor: Annotated[int, Meta(ge=32, multiple_of=32)] = 32
    reader: Plugin | None = None  # of a user's own format

    @property
    def scales(self) -> list[tuple[int, int]]:
        """Returns one or two limits of the frames' size, each as (long side, short side)."""
        sides = [side for side in self.img_scale if isinstance(side, int)]
        pairs = [pair for pair in self.img_scale if isinstance(pair, tuple)]
        return [(max(pair), min(pair)) for pair in pairs or [tuple(sides)]]

    @property
    def sources(self) -> list[tuple[str, str]]:
        """Returns each annotation file with the folder of its images."""
        if self.ann_file is None:
            raise MmvisError(
                "The config names no videos for this. Set ann_file in data.train to train, in "
                "data.val to validate, and in data.test to test."
            )
        files = [self.ann_file] if isinstance(self.ann_file, str) else self.ann_file
        if isinstance(self.img_prefix, str):
            return [(file, self.img_prefix) for file in files]
        return list(zip(files, self.img_prefix, strict=True))


class CropConfig(Section):
    """Sets a random crop of `sides` pixels from a frame scaled to one of `short_sides`."""

    ratio: Fraction
    short_sides: Annotated[tuple[Count, ...], Meta(min_length=1)]
    sides: Scale


class ClipsConfig(Section):
    """Sets how training clips are sampled."""

    frames: Annotated[int, Meta(ge=1, le=1024)]
    max_gap: Natural = 1  # With 0, a clip shows one frame throughout.
    shift: Fraction = 0.0
    crop: CropConfig | None = None


class PicturesConfig(Section):
    """Names still pictures to train on, and sets the motion that makes clips of them."""

    ann_file: str | None = None  # besides any pictures in the split's own files
    img_prefix: str = ""
    share: Annotated[float, Meta(gt=0, lt=1)] | None = None
    add_classes: bool = True
    shift: Fraction = 0.1
    zoom: NonNegative = 0.2
    degrees: Annotated[float, Meta(ge=0, le=180)] = 15.0


class TrainSplitConfig(SplitConfig, kw_only=True):
    """Adds sampling and augmentation to the settings of the training split."""

    img_norm_cfg: ImageNormConfig
    clips: ClipsConfig | None = None  # in place of pairs
    flip_ratio: Fraction = 0.0
    overhead: bool = False
    least_crop: Annotated[float, Meta(gt=0, le=1)] = 1.0
    crop_side: Annotated[int, Meta(ge=32)] | None = None  # of crops round the objects, once resized
    contacts: Fraction = 0.0  # the share of the pairs into which objects are pasted
    colour_jitter: BelowOne = 0.0
    aug_ref_bbox_param: tuple[NonNegative, BelowOne] | None = None
    augmentations: tuple[Plugin, ...] = ()
    with_empty: bool = False
    ignore_crowds: bool = False  # The original learns them as background.
    repeat: Count = 1
    pictures: PicturesConfig = field(default_factory=PicturesConfig)

    @property
    def sources(self) -> list[tuple[str, str]]:
        """Returns each annotation file with the folder of its images, the pictures' included."""
        file, root = self.pictures.ann_file, self.pictures.img_prefix
        return super().sources + ([(file, root)] if file else [])


class DataConfig(Section):
    """Holds the three splits, and the sizes of batches."""

    imgs_per_gpu: Count
    train: TrainSplitConfig
    val: SplitConfig
    test: SplitConfig
    pairs_per_step: Count | None = None
    frames_per_gpu: Count = 16
    workers_per_gpu: Natural = 2
    max_bad_frames: Natural = 10


# The run


class OptimizerConfig(OpenSection, kw_only=True):
    """Chooses the optimizer and its learning rates."""

    type: str  # a name in torch.optim, or package.module:Class
    lr: Positive
    weight_decay: NonNegative = 0.0
    momentum: BelowOne = 0.0
    nesterov: bool = False
    backbone_lr_mult: Positive = 1.0
    layer_decay: Annotated[float, Meta(gt=0, le=1)] = 1.0


class ClipConfig(Section):
    """Sets the norm that gradients are clipped to."""

    max_norm: Positive
    norm_type: Positive = 2.0


class UpdateConfig(Section):
    """Holds the original's `optimizer_config`, which only clips gradients."""

    grad_clip: ClipConfig | None = None


class ScheduleConfig(Section):
    """Sets the warm-up and the decay of the learning rate."""

    step: Count | tuple[Count, ...] | None = None
    gamma: Positive = 0.1
    warmup: Warmup | None = None
    warmup_iters: Natural = 0
    warmup_ratio: Annotated[float, Meta(gt=0, le=1)] = 0.1
    backbone_warmup_iters: Count | None = None  # These follow the other layers' warm-up.
    policy: Literal["step", "cosine", "poly"] = "step"
    power: Positive = 0.9


class SchedulePlugin(Plugin, kw_only=True):
    """Names a user's own decay of the learning rate. The warm-up is as in `ScheduleConfig`."""

    warmup: Warmup | None = None
    warmup_iters: Natural = 0
    warmup_ratio: Annotated[float, Meta(gt=0, le=1)] = 0.1
    backbone_warmup_iters: Count | None = None


class EvaluationConfig(Section):
    """Sets how often a run that validates does so."""

    interval: Count = 1  # epochs


class CheckpointConfig(Section):
    """Sets when checkpoints are saved, and which are kept."""

    interval: Count = 1
    minutes: Positive = 5.0
    max_keep_ckpts: Annotated[int, Meta(ge=2)] | None = 3
    best: Literal["AP", "HOTA"] = "AP"  # which best.pth follows


class HookConfig(Section):
    """Names one destination of the training log."""

    type: Literal["TextLoggerHook", "TensorboardLoggerHook"]


class LogConfig(Section):
    """Sets how often training logs, and where."""

    interval: Count = 50
    hooks: tuple[HookConfig, ...] = field(default_factory=lambda: (HookConfig("TextLoggerHook"),))


class DistConfig(Section):
    """Chooses the backend that sums gradients over the ranks."""

    backend: Literal["nccl", "gloo"] = "nccl"


class Config(Section):
    """Holds all the settings of a run, for any model. `load_config` returns one."""

    model: ModelConfig | QueryModelConfig | NetworkPlugin
    train_cfg: TrainConfig | QueryTrainConfig | PluginTrainConfig
    test_cfg: InferenceConfig | QueryInferenceConfig | PluginInferenceConfig
    data: DataConfig
    optimizer: OptimizerConfig
    lr_config: ScheduleConfig | SchedulePlugin
    total_epochs: Count
    work_dir: Annotated[str, Meta(min_length=1)]
    max_steps: Count | None = None
    ema_decay: Annotated[float, Meta(gt=0, lt=1)] | None = None
    custom_hooks: tuple[Plugin, ...] = ()
    evaluation: EvaluationConfig = field(default_factory=EvaluationConfig)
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


class RcnnConfig(Config):
    """Holds the settings of a run of MaskTrack R-CNN."""

    model: ModelConfig
    train_cfg: TrainConfig
    test_cfg: InferenceConfig


class QueryConfig(Config, kw_only=True):
    """Holds the settings of a run of VidEoMT."""

    model: QueryModelConfig
    train_cfg: QueryTrainConfig = field(default_factory=QueryTrainConfig)
    test_cfg: QueryInferenceConfig = field(default_factory=QueryInferenceConfig)


class PluginConfig(Config, kw_only=True):
    """Holds the settings of a run of a user's own network."""

    model: NetworkPlugin
    train_cfg: PluginTrainConfig = field(default_factory=PluginTrainConfig)
    test_cfg: PluginInferenceConfig = field(default_factory=PluginInferenceConfig)


RCNN: str = "MaskRCNN"
QUERY: str = "VidEoMT"
FAMILIES: dict[str, type[Config]] = {RCNN: RcnnConfig, QUERY: QueryConfig}  # by model.type
