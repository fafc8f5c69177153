"""Has the GPU decode video, and keeps each frame there at the size that the network takes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from mmvis.data.canvas import convert_into
from mmvis.data.views import View
from mmvis.ops.graphs import NOT_OPENING, NOT_RECORDING
from mmvis.ops.launch import torch_context
from mmvis.video.planes import Coding
from mmvis.video.stretches import HELD

_SHARE = 1 / 8  # of the GPU's memory, that one video's frames may take


class GpuDecoders:
    """Serves as the `Accelerator` of one video.

    FFmpeg works on the GPU's default stream. So does this, which needs no waiting on the host.
    """

    def __init__(self, gpu: torch.device, view: View) -> None:
        self.gpu, self.view, self.shape = gpu, view, (view.size[1], view.size[0], 3)
        room = _SHARE * torch.cuda.get_device_properties(gpu).total_memory
        self.longest = int(room / HELD / torch.Size(self.shape).numel())

    @contextmanager
    def setting_up(self) -> Iterator[Any]:
        """Gives PyAV's `HWAccel`, for a block that opens or closes decoders."""
        from av.codec.hwaccel import HWAccel

        # FFmpeg cannot take the primary context itself, once torch has set its flags.
        options: Any = {"primary_ctx": "0", "current_ctx": "1"}
        with NOT_OPENING, torch_context(self.gpu.index):
            yield HWAccel("cuda", str(self.gpu.index), False, options, is_hw_owned=True)

    def prepare(self, frames: Sequence[Any], coding: Coding) -> Sequence[Tensor]:
        """Converts and resizes NV12 frames, exactly as those that the CPU has decoded."""
        width, height = coding.size
        with NOT_RECORDING:
            planes = ([torch.from_dlpack(x.__dlpack__()) for x in one.planes] for one in frames)
            lumas, chromas = zip(*planes, strict=True)
            if lumas[0].dtype != torch.uint8:
                raise RuntimeError("its frames have more than 8 bits")
            packed = lumas[0].new_empty(3, len(frames), height * width // 2)
            torch.stack(lumas, out=packed[:2].view(-1, height, width))
            packed[2].view(2, -1).copy_(torch.stack(chromas).view(-1, 2).T)
            images = packed.new_empty(len(frames), *self.shape)
            convert_into(images, packed.view(-1), coding, [self.view] * len(frames))
        return images.unbind()

    def are_equal(self, pixels: Tensor, others: Tensor) -> bool:
        """Tells whether two prepared frames are the same."""
        with NOT_RECORDING:
            return torch.equal(pixels, others)
