"""Defines what the trainer, the predictor and the checkpoints may ask of a network.

Shapes: B frames, D detections of a frame (a capacity), H and W the canvas's height and width.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from torch import Tensor, nn

from mmvis.config.geometry import MMDETECTION, Geometry

WHOLE = ""  # the name of the network itself, among those of its modules


class Detections(NamedTuple):
    """Holds the objects of B frames, padded to D each, in the frames' pixels before resizing.

    `Network.detect` returns one.

    Attributes:
        boxes: [B, D, 4] as (x1, y1, x2, y2).
        scores: [B, D], zero for padding.
        labels: [B, D], from 0.
        class_scores: [B, D, classes].
        embeddings: [B, D, width], which the tracker compares.
        masks: [B, D, rows, columns], above the network's `mask_threshold` on the object.
        mask_boxes: [B, D, 4], the box that each mask is stretched over.
        kept: [B, D], false for padding and for a duplicate.
        mask_windows: [B, D, 4], the box that each mask is cut to, if that is another.
        slots: [B, D] query ids, which an object keeps from frame to frame in a network that follows
            objects by itself.
        memory: [B, ...], what each frame of such a network hands to the next.
    """

    boxes: Tensor
    scores: Tensor
    labels: Tensor
    class_scores: Tensor
    embeddings: Tensor
    masks: Tensor
    mask_boxes: Tensor
    kept: Tensor
    mask_windows: Tensor | None = None
    slots: Tensor | None = None
    memory: Tensor | None = None

    def windows(self) -> Tensor:
        """Returns the boxes [B, D, 4] that the masks are cut to, empty for those not kept."""
        windows = self.mask_boxes if self.mask_windows is None else self.mask_windows
        return windows.where(self.kept[..., None], 0)


class Past(NamedTuple):
    """Tells a network with a memory about the frames before a batch.

    Attributes:
        memory: what the last of those frames handed on. It is zeros before a video's first frame.
        starts: [B], true for each frame of the batch that begins another video.
    """

    memory: Tensor
    starts: Tensor


class ParameterGroup(NamedTuple):
    """Holds parameters that have the same learning rate."""

    share: float  # of the learning rate
    in_backbone: bool
    parameters: list[nn.Parameter]


class ClassLayer(NamedTuple):
    """Describes a layer with outputs for each class, so that they can move to another model.

    Attributes:
        rows: how many outputs each class has.
        background: whether one more output follows those of the classes.
    """

    rows: int = 1
    background: bool = False


def prefix_of(module: str) -> str:
    """Returns how the names of a module's tensors begin."""
    return "" if module == WHOLE else f"{module}."


class Network(nn.Module, ABC):
    """Declares what a model offers. A network keeps no state from one batch to the next.

    A subclass that `model.type` names needs only `losses` and `detect`. mmvis sets its `classes`
    and its `selection` once it is built.

    Attributes:
        classes: the names of the classes.
        selection: the config's `test_cfg.detection`, with `score_thr`, `max_per_img` and
            `max_covered`. `select_masks` heeds it, and so should any other code that fills in
            `Detections`.
        memory_shape: the shape of what one frame hands to the next, or None. If you set it,
            `detect` gets the frames in order with a `Past`, and returns each frame's `memory`.
    """

    classes: list[str]
    geometry: Geometry = MMDETECTION
    mask_threshold = 0.0  # as suits logits
    selection: Any  # the config's test_cfg.detection
    memory_shape: tuple[int, ...] | None = None
    resizes_frames = False  # whether `detect` takes frames as they come, one at a time
    most_objects: int | None = None  # the most in one frame that it can train on
    draws_at_random = False  # whether its own losses use torch's generator
    # Modules by name: those that are not mmvis's own code, and those that starting weights may
    # lack altogether.
    foreign_parts: Sequence[str] = ()
    optional_parts: Sequence[str] = ()
    backbone: nn.Module

    @abstractmethod
    def losses(self, batch: Any) -> dict[str, Tensor]:
        """Computes the training losses of a batch.

        Args:
            batch: a ClipBatch if the config has data.train.clips, and else a Batch of pairs.

        Returns:
            Scalars by name, with the same names each time. All are logged, and those whose names
            start with "loss" are trained.
        """

    @abstractmethod
    def detect(
        self, images: Tensor, sizes: Tensor, scales: Tensor, past: Past | None = None
    ) -> Detections:
        """Finds the objects in a batch of frames.

        Args:
            images: [B, H, W, 3] uint8 BGR, with each frame at the top left.
            sizes: [B, 2], each frame's width and height after resizing.
            scales: [B, 2], the factors by which it was resized.
            past: for a network with a `memory_shape`, which gets the frames in their order.

        Returns:
            The detections, on the network's device.
        """

    def make_room(self, objects: int) -> None:
        """Lets `detect` find up to this many objects in a frame."""
        self.selection = msgspec.structs.replace(self.selection, max_per_img=objects)

    def class_layers(self) -> dict[str, ClassLayer]:
        """Returns by name the layers with rows for each class, which modules list in `by_class`."""
        return {
            prefix_of(owner) + name: layer
            for owner, module in self.named_modules()
            for name, layer in getattr(module, "by_class", {}).items()
        }

    def parameter_groups(self, backbone_share: float, layer_decay: float) -> list[ParameterGroup]:
        """Groups the trainable parameters by their learning rate.

        The backbone gets `backbone_share` of the rate, times `layer_decay` for each layer that
        follows.
        """
        groups: dict[tuple[float, bool], list[nn.Parameter]] = {}
        for name, parameter in self.named_parameters():
            if parameter.requires_grad:
                inside = name.startswith("backbone.")
                share = backbone_share * layer_decay ** self.depth_of(name) if inside else 1.0
                groups.setdefault((share, inside), []).append(parameter)
        return [ParameterGroup(*key, parameters) for key, parameters in groups.items()]

    def depth_of(self, name: str) -> int:
        """Returns how many of the backbone's layers follow the one that has this parameter."""
        return 0

    def foreign_modules(self) -> dict[str, nn.Module]:
        """Returns by name the modules that are not mmvis's code: plug-ins and timm's backbones."""
        return {name or "model": self.get_submodule(name) for name in self.foreign_parts}

    def live_buffers(self) -> list[str]:
        """Returns the names of the saved buffers that training may change, as a batch norm's."""
        saved, foreign = self.state_dict(), tuple(map(prefix_of, self.foreign_parts))
        return [k for k, _ in self.named_buffers() if k.startswith(foreign) and k in saved]
