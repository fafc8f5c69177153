"""Defines the settings of a run. The manual's list of keys is made from these docstrings.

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
    """Sets how a frame's channels are ordered and normalised.

    All splits must have the same values.

    Attributes:
        mean: the value that is subtracted from each channel, from 0 to 255.
        std: the value that each channel is then divided by.
        to_rgb: whether the network takes the channels as RGB, and not as BGR.
    """

    mean: tuple[float, float, float]
    std: tuple[Positive, Positive, Positive]
    to_rgb: bool = True


class SplitConfig(Section):
    """Names the files of one split of the data, and the size that its frames are scaled to.

    Attributes:
        ann_file: the annotation file. `data.train` takes a list of files too.
        img_prefix: the folder of the frames, or one folder for each file. If it is empty, the
            frames are looked for near the file.
        img_scale: the limits of a frame's size, as (long side, short side). In `data.train`, two
            such pairs give a random scale between them.
        size_divisor: the multiple to which a frame's sides are padded. It must be a multiple of 32.
        reader: a class of your own that reads `ann_file`.
    """

    ann_file: str | Annotated[tuple[str, ...], Meta(min_length=1)] | None
    img_prefix: str | tuple[str, ...]
    img_scale: Annotated[tuple[Count | Scale, ...], Meta(min_length=1, max_length=2)]
    size_divisor: Annotated[int, Meta(ge=32, multiple_of=32)] = 32
    reader: Plugin | None = None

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
    """Sets a random crop of a clip.

    Attributes:
        ratio: the chance that a clip is cropped.
        short_sides: the sizes, one of which the frames' short side is first scaled to.
        sides: the least and the most pixels that the crop has each way.
    """

    ratio: Fraction
    short_sides: Annotated[tuple[Count, ...], Meta(min_length=1)]
    sides: Scale


class ClipsConfig(Section):
    """Sets how training clips are sampled.

    VidEoMT trains on clips, and a model of your own may.

    Attributes:
        frames: the number of frames in a clip, up to 1,024. A shorter video repeats some.
        max_gap: the most frames that two neighbours in a clip lie apart. With 0, the clip pans over
            one frame.
        shift: how far a crop may pan through the clip, as a share of the room around it.
        crop: the settings of a random crop, or None.
    """

    frames: Annotated[int, Meta(ge=1, le=1024)]
    max_gap: Natural = 1
    shift: Fraction = 0.0
    crop: CropConfig | None = None


class PicturesConfig(Section):
    """Names still pictures to train on, and sets the motion that makes clips of them.

    Attributes:
        ann_file: an annotation file of pictures, besides any pictures in the split's own files.
        img_prefix: the folder of those pictures.
        share: the pictures' share of the samples. With None, each picture counts as one frame.
        add_classes: whether to keep the pictures' classes that the videos lack.
        shift: the most that a picture moves, as a share of its side.
        zoom: the most that a picture grows or shrinks, by a factor of 1 plus this value.
        degrees: the most that a picture turns.
    """

    ann_file: str | None = None
    img_prefix: str = ""
    share: Annotated[float, Meta(gt=0, lt=1)] | None = None
    add_classes: bool = True
    shift: Fraction = 0.1
    zoom: NonNegative = 0.2
    degrees: Annotated[float, Meta(ge=0, le=180)] = 15.0


class TrainSplitConfig(SplitConfig, kw_only=True):
    """Adds sampling and augmentation to the settings of the training split.

    It also has the keys of `data.val`.

    Attributes:
        img_norm_cfg: the normalisation of the frames.
        clips: the settings of clips. With None, a sample is a pair of frames.
        flip_ratio: the chance that a sample is mirrored.
        overhead: whether to flip samples top for bottom too, and turn them by quarters, as suits a
            camera that looks down.
        least_crop: the least share of its sides that a frame is cropped to, before it is resized.
        crop_side: the side in pixels of square crops that an R-CNN trains on, after resizing. Four
            in five crops lie round an object, and an object that is mostly cut off is ignored. Some
            crops are smaller, so that the model meets padding.
        contacts: the share of an R-CNN's pairs into which up to three objects from the same folder
            are pasted, each against one of its class. With `overhead` they face any way. Hidden
            parts stay in the masks.
        colour_jitter: the largest share by which brightness, contrast and saturation are changed.
        aug_ref_bbox_param: two shares of a reference box's size: the most that it is shifted by,
            and the most that it is scaled by.
        augmentations: a list of your own augmentations, which run after the others.
        with_empty: whether to train on frames without an object too.
        ignore_crowds: whether to learn nothing from regions that are marked as crowds. The original
            code learns them as background.
        repeat: how often an epoch goes through the frames.
        pictures: the still pictures to train on as well.
    """

    img_norm_cfg: ImageNormConfig
    clips: ClipsConfig | None = None
    flip_ratio: Fraction = 0.0
    overhead: bool = False
    least_crop: Annotated[float, Meta(gt=0, le=1)] = 1.0
    crop_side: Annotated[int, Meta(ge=32)] | None = None
    contacts: Fraction = 0.0
    colour_jitter: BelowOne = 0.0
    aug_ref_bbox_param: tuple[NonNegative, BelowOne] | None = None
    augmentations: tuple[Plugin, ...] = ()
    with_empty: bool = False
    ignore_crowds: bool = False
    repeat: Count = 1
    pictures: PicturesConfig = field(default_factory=PicturesConfig)

    @property
    def sources(self) -> list[tuple[str, str]]:
        """Returns each annotation file with the folder of its images, the pictures' included."""
        file, root = self.pictures.ann_file, self.pictures.img_prefix
        return super().sources + ([(file, root)] if file else [])


class DataConfig(Section):
    """Holds the three splits, and the sizes of batches.

    Attributes:
        imgs_per_gpu: the number of samples in a batch: pairs of frames for the R-CNN, and clips for
            VidEoMT.
        train: the videos to train on.
        val: the videos that validation scores.
        test: the videos that `mmvis test` tracks.
        pairs_per_step: the number of samples in one update over all GPUs, which is reached by
            accumulating batches. With None, it is one batch for each GPU.
        frames_per_gpu: the number of frames in a batch at test.
        workers_per_gpu: the least number of loader threads. A run on a GPU uses its share of the
            cores.
        max_bad_frames: how many undecodable frames a process skips before it stops.
    """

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
    """Chooses the optimizer and its learning rates.

    Any other key goes to the optimizer's class.

    Attributes:
        type: a name in `torch.optim`, such as SGD or AdamW, or a class of your own.
        lr: the base learning rate.
        weight_decay: the weight decay. With None, it is the class's own default, as are the next
            two.
        momentum: the momentum.
        nesterov: whether SGD uses Nesterov's momentum.
        backbone_lr_mult: the backbone's learning rate, as a multiple of the base rate.
        layer_decay: the rate of each of VidEoMT's blocks, as a multiple of the next block's.
    """

    type: str
    lr: Positive
    weight_decay: NonNegative | None = None
    momentum: BelowOne | None = None
    nesterov: bool | None = None
    backbone_lr_mult: Positive = 1.0
    layer_decay: Annotated[float, Meta(gt=0, le=1)] = 1.0

    def __post_init__(self) -> None:
        """Spells out torch's defaults, so that a run records them and equal runs compare equal."""
        if ":" not in str(self.type):
            if self.weight_decay is None:
                self.weight_decay = 0.01 if self.type == "AdamW" else 0.0
            self.momentum, self.nesterov = self.momentum or 0.0, bool(self.nesterov)


class ClipConfig(Section):
    """Sets the norm that gradients are clipped to.

    Attributes:
        max_norm: the largest norm of all gradients together.
        norm_type: the order of that norm.
    """

    max_norm: Positive
    norm_type: Positive = 2.0


class UpdateConfig(Section):
    """Sets whether gradients are clipped.

    Attributes:
        grad_clip: the norm to clip to, or None.
    """

    grad_clip: ClipConfig | None = None


class ScheduleConfig(Section):
    """Sets the warm-up and the decay of the learning rate.

    Attributes:
        step: the epochs after which the rate falls, or their period. It must be None for the other
            policies.
        gamma: the factor by which the rate falls at each of those epochs.
        warmup: how the rate rises at the start, or None.
        warmup_iters: the number of steps of the warm-up.
        warmup_ratio: the share of the base rate at which the warm-up starts.
        backbone_warmup_iters: the steps of the backbone's own warm-up. If they are set, the
            backbone first waits out the warm-up of the other layers.
        policy: how the rate falls.
        power: the exponent of the poly policy.
    """

    step: Count | tuple[Count, ...] | None = None
    gamma: Positive = 0.1
    warmup: Warmup | None = None
    warmup_iters: Natural = 0
    warmup_ratio: Annotated[float, Meta(gt=0, le=1)] = 0.1
    backbone_warmup_iters: Count | None = None
    policy: Literal["step", "cosine", "poly"] = "step"
    power: Positive = 0.9


class SchedulePlugin(Plugin, kw_only=True):
    """Names a decay of the learning rate of your own, which follows the usual warm-up."""

    warmup: Warmup | None = None
    warmup_iters: Natural = 0
    warmup_ratio: Annotated[float, Meta(gt=0, le=1)] = 0.1
    backbone_warmup_iters: Count | None = None


class EvaluationConfig(Section):
    """Sets how often a run that validates does so.

    Attributes:
        interval: the number of epochs between validations. The last step is always scored.
    """

    interval: Count = 1


class CheckpointConfig(Section):
    """Sets when checkpoints are saved, and which are kept.

    Attributes:
        interval: the number of epochs between checkpoints.
        minutes: the longest time that a run goes without a checkpoint.
        max_keep_ckpts: how many of the newest checkpoints stay. As many of the newest `epoch_N.pth`
            stay too, and so does the best. With None, every epoch stays.
        best: the score that chooses `best.pth`.
    """

    interval: Count = 1
    minutes: Positive = 5.0
    max_keep_ckpts: Annotated[int, Meta(ge=2)] | None = 3
    best: Literal["AP", "HOTA"] = "AP"


class HookConfig(Section):
    """Names one destination of the training log.

    Attributes:
        type: the text log, or TensorBoard, which `--tensorboard` adds.
    """

    type: Literal["TextLoggerHook", "TensorboardLoggerHook"]


class LogConfig(Section):
    """Sets how often training logs, and where.

    Attributes:
        interval: the number of steps between lines of the log. TensorBoard gets each term's mean
            over them.
        hooks: a list of the log's destinations. By default it has only the text log.
    """

    interval: Count = 50
    hooks: tuple[HookConfig, ...] = field(default_factory=lambda: (HookConfig("TextLoggerHook"),))


class DistConfig(Section):
    """Chooses the backend that sums gradients over the ranks.

    Attributes:
        backend: the library that does so. With gloo, several ranks can share a GPU. Ranks on a CPU
            always use gloo.
    """

    backend: Literal["nccl", "gloo"] = "nccl"


class Config(Section):
    """Holds all the settings of a run, for any model. `load_config` returns one.

    Attributes:
        model: the network. Its `type` is MaskRCNN, VidEoMT or a class of your own, and decides
            which keys `model`, `train_cfg` and `test_cfg` have.
        train_cfg: the network's targets and losses.
        test_cfg: the settings of detection and tracking.
        data: the videos, their augmentation and the sizes of batches.
        optimizer: the optimizer and its learning rates.
        lr_config: the schedule of the learning rate.
        total_epochs: the length of the run.
        work_dir: the folder for checkpoints and logs. A file that names none gets `work_dirs/` and
            its own name.
        max_steps: an earlier end of the run, which `--steps` sets.
        ema_decay: the decay of a moving average of the weights, such as 0.999. Validation and
            checkpoints then use the average. After n steps the decay is at most (n + 1) / (n + 10),
            so that a short run forgets its start. Buffers, such as a batch norm's, are not
            averaged.
        custom_hooks: a list of your own hooks, which are called at each step.
        evaluation: how often the run validates.
        optimizer_config: the clipping of gradients.
        checkpoint_config: when the run is saved.
        log_config: when and where the run logs.
        dist_params: how several processes communicate.
        load_from: the weights to start from.
        resume_from: a checkpoint from another work directory, whose run is continued.
        checkpoint_classes: the classes of starting weights that do not name their own.
        seed: the random seed. With None, one is drawn and stored with the run.
        precision: the number format. `auto` is bf16 on GPUs that have it, fp16 on a V100, and fp32
            on a CPU. `fp32` is the exact mode: it uses no TF32, decodes and resizes frames on the
            CPU, and has repeatable sums, except for VidEoMT's gradients on a GPU.
        cudnn_benchmark: whether cuDNN times its algorithms for each new shape.
        log_level: the least level of the messages that are logged.
    """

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
