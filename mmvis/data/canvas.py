"""Puts frames on a batch's canvas. What was left to the GPU is decoded and resized here."""

import logging
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from mmvis.data.loading import Jpeg, Unconverted, Unresized
from mmvis.data.views import View
from mmvis.ops.device import Compute
from mmvis.ops.graphs import NOT_RECORDING
from mmvis.ops.resize import Target, resize_into, to_bgr
from mmvis.ops.streams import named_stream, on_stream
from mmvis.video.frames import Frame, FrameError, Size
from mmvis.video.planes import Coding, pack

log = logging.getLogger(__name__)

T = TypeVar("T")

# GPUs with a JPEG engine. On the others nvJPEG does half the work on one core, and is no gain.
_JPEG_ENGINES = ((8, 0), (9, 0), (10, 0))

# torchvision 0.29 warns on every call. Should the decoder go, OpenCV takes over.
warnings.filterwarnings("ignore", "The image decoding and encoding capabilities of TorchVision")


def deferring(load: Callable[[bool], T], compute: Compute) -> T:
    """Returns `load(True)`, which leaves JPEGs to the GPU, if that is faster; else `load(False)`.

    If a frame proves undecodable only on the GPU, `load(False)` runs as well, and can skip it.
    """
    if _decodes_on_gpu(compute):
        with suppress(FrameError):
            return load(True)
    return load(False)


def _decodes_on_gpu(compute: Compute) -> bool:
    if compute.exact or not compute.on_gpu:
        return False
    return torch.cuda.get_device_capability(compute.device) in _JPEG_ENGINES


def stack_frames(
    frames: Sequence[Frame | Jpeg | Unresized | Unconverted | Tensor],
    count: int,
    canvas: Size,
    gpu: torch.device | None,
) -> Tensor:
    """Returns [count, H, W, 3] with the frames at the top left. The model masks the rest.

    For a `gpu`, the result is either pinned or already there. A tensor is a frame that is there.
    """
    shape = (count, canvas[1], canvas[0], 3)
    if tensors := [frame for frame in frames if isinstance(frame, Tensor)]:
        return _gather_on_gpu(frames, tensors[0], shape)
    jpegs = [frame for frame in frames if isinstance(frame, Jpeg)]
    if gpu and jpegs and len(jpegs) == len(frames):
        try:
            return _decode_on_gpu(jpegs, shape, gpu)
        except (RuntimeError, ImportError) as error:
            _report(str(error).partition("\n")[0])
    unresized = [frame for frame in frames if isinstance(frame, Unresized)]
    if gpu and unresized and len(unresized) == len(frames):
        return _resize_on_gpu(unresized, shape, gpu)
    raw = [frame for frame in frames if isinstance(frame, Unconverted)]
    if gpu and len(raw) == len(frames) and len({frame.planes.coding for frame in raw}) == 1:
        return _convert_on_gpu(raw, shape, gpu)
    images = torch.empty(shape, dtype=torch.uint8, pin_memory=gpu is not None)
    for image, frame in zip(images.numpy(), frames, strict=False):
        pixels = frame if isinstance(frame, np.ndarray | Tensor) else frame.decode()
        image[: pixels.shape[0], : pixels.shape[1]] = pixels
    return images


def convert_into(images: Tensor, planes: Tensor, coding: Coding, views: Sequence[View]) -> None:
    """Converts frames that lie on the GPU as `pack` has them, and resizes them onto a canvas."""
    width, height = coding.size
    targets = [_interleaved(x, width, row * width * height * 3) for row, x in enumerate(views)]
    resize_into(images, [to_bgr(planes, *coding)] * len(views), targets)


def _gather_on_gpu(frames: Sequence[Any], like: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Stacks frames that the GPU has decoded, and any beside them that the CPU has."""
    (height, width, _), gpu = like.shape, like.device
    rows = [
        x if isinstance(x, Tensor) else stack_frames([x], 1, (width, height), gpu)[0]
        for x in frames
    ]
    with NOT_RECORDING:
        images = like.new_empty(shape)
        images[: len(rows), :height, :width] = torch.stack([row.to(gpu) for row in rows])
        if not all(isinstance(frame, Tensor) for frame in frames):
            torch.cuda.current_stream(gpu).synchronize()  # The loaders' stream reuses their memory.
    return images


def _decode_on_gpu(jpegs: list[Jpeg], shape: tuple[int, ...], gpu: torch.device) -> Tensor:
    from torchvision.io import ImageReadMode, decode_jpeg

    encoded = [torch.from_numpy(jpeg.content) for jpeg in jpegs]
    with NOT_RECORDING, on_stream(_stream(gpu)):
        images = torch.empty(shape, dtype=torch.uint8, device=gpu)
        decoded = decode_jpeg(encoded, ImageReadMode.RGB, gpu)
        resize_into(images, decoded, list(map(_planar, jpegs, decoded)))
        resized = _stream(gpu).record_event()
    resized.synchronize()  # Meanwhile the next thread decodes.
    return images


def _resize_on_gpu(frames: list[Unresized], shape: tuple[int, ...], gpu: torch.device) -> Tensor:
    """Uploads and resizes frames on the default stream, for which the network waits."""
    pinned = [torch.empty(x.frame.shape, dtype=torch.uint8, pin_memory=True) for x in frames]
    for copy, source in zip(pinned, frames, strict=True):
        if len(frames) == 1:  # A live stream waits for this frame, and torch copies with all cores.
            copy.copy_(torch.from_numpy(np.require(source.frame, requirements=["C", "W"])))
        else:
            copy.numpy()[...] = source.frame
    with NOT_RECORDING:
        images = torch.empty(shape, dtype=torch.uint8, device=gpu)
        copies = [copy.to(gpu, non_blocking=True) for copy in pinned]
        resize_into(images, copies, [_interleaved(x.view, x.frame.shape[1]) for x in frames])
    return images


def _convert_on_gpu(frames: list[Unconverted], shape: tuple[int, ...], gpu: torch.device) -> Tensor:
    """Converts and resizes frames of one video, with as many calls for all as for one."""
    (luma, _, _), coding = frames[0].planes
    pinned = torch.empty(len(frames) * luma.size * 3 // 2, dtype=torch.uint8, pin_memory=True)
    pack([frame.planes for frame in frames], pinned.numpy())
    with NOT_RECORDING, on_stream(_stream(gpu)):
        images = torch.empty(shape, dtype=torch.uint8, device=gpu)
        convert_into(images, pinned.to(gpu, non_blocking=True), coding, [x.view for x in frames])
        resized = _stream(gpu).record_event()
    resized.synchronize()
    return images


def _planar(jpeg: Jpeg, frame: Tensor) -> Target:
    """Returns the target that reads a decoded RGB frame [3, H, W]."""
    return _target(jpeg.view, (*jpeg.view.walk(1, frame.shape[2]), frame.numel() // 3))


def _interleaved(view: View, width: int, offset: int = 0) -> Target:
    """Returns the target that reads BGR [H, W, 3], which begins `offset` bytes into its tensor."""
    start, across, down = view.walk(3, 3 * width)
    return _target(view, (offset + start + 2, across, down, -1))


def _target(view: View, walk: tuple[int, int, int, int]) -> Target:
    tint = None if view.tint is None else view.tint.ravel().tolist()
    return Target(walk, view.extent, view.size, view.mirrored, view.antialias, tint)


def _stream(gpu: torch.device) -> torch.cuda.Stream:
    """Returns the stream that the loader threads share."""
    return named_stream(gpu, "loader", is_urgent=True)


@cache
def _report(cause: str) -> None:
    log.warning("The GPU cannot decode some frames (%s), so OpenCV does.", cause)
