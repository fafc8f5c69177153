"""Chooses the device and the precision of a run."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch

from mmvis.base.errors import MmvisError
from mmvis.config.schema import Precision

_DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def use_gpu(name: str) -> None:
    """Makes "cuda:N" the current GPU. Plain "cuda" only requires that there is one."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name in gpus:
        torch.cuda.set_device(name)
    elif name != "cuda" or not gpus:
        raise MmvisError(f"There is no device {name}. Choose from: {', '.join(['cpu', *gpus])}.")


@dataclass(frozen=True)
class Compute:
    """Holds the device and the dtype that a network runs with."""

    device: torch.device
    dtype: torch.dtype
    tune_convolutions: bool = False

    @classmethod
    def choose(
        cls, precision: Precision, tune_convolutions: bool = False, on_cpu: bool = False
    ) -> "Compute":
        """Takes the GPU if there is one. On it `auto` is bf16, or else fp16; on a CPU, fp32."""
        if on_cpu or not torch.cuda.is_available():
            return cls(torch.device("cpu"), _DTYPES.get(precision, torch.float32))
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        if precision == "bf16" and not native:
            raise MmvisError(f"{torch.cuda.get_device_name()} has no bf16. Set precision=fp16.")
        dtype = _DTYPES.get(precision, torch.bfloat16 if native else torch.float16)
        return cls(torch.device("cuda", torch.cuda.current_device()), dtype, tune_convolutions)

    @property
    def on_gpu(self) -> bool:
        """Tells whether the device is a GPU."""
        return self.device.type == "cuda"

    @property
    def gpu(self) -> torch.device | None:
        """Returns the device if it is a GPU, and else None."""
        return self.device if self.on_gpu else None

    @property
    def exact(self) -> bool:
        """Tells whether the arithmetic is in full fp32."""
        return self.dtype == torch.float32

    def seed(self, seed: int) -> None:
        """Seeds this device's generator. A CUDA graph reads it anew at each replay."""
        (torch.cuda.manual_seed if self.on_gpu else torch.default_generator.manual_seed)(seed)

    def autocast(self) -> torch.autocast:
        """Returns the autocast context for this dtype, which does nothing in fp32."""
        dtype = None if self.exact else self.dtype
        return torch.autocast(self.device.type, dtype, enabled=not self.exact, cache_enabled=False)

    @contextmanager
    def backends(self) -> Iterator[None]:
        """Makes fp32 exact and repeatable within the block: no TF32, bf16 or atomics.

        The block must include the backward pass.
        """
        cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
        # Unlike allow_tf32, these can be read and put back however the caller has set them.
        wanted = (
            (cudnn.conv, "fp32_precision", "ieee"),  # type: ignore[attr-defined]
            (matmul, "fp32_precision", "ieee"),
            (torch.backends.mkldnn.matmul, "fp32_precision", "ieee"),  # type: ignore[attr-defined]
            (cudnn, "deterministic", self.exact),
            (cudnn, "benchmark", self.tune_convolutions),
        )
        with ExitStack() as stack:
            for backend, flag, value in wanted:
                if (before := getattr(backend, flag)) != value:  # Another thread may have set it.
                    stack.callback(setattr, backend, flag, before)
                    setattr(backend, flag, value)
            yield

    @contextmanager
    def warming_up(self, backward: bool = False) -> Iterator[None]:
        """Starts CUDA and loads its libraries, which takes seconds, while the block runs."""

        def wake() -> None:
            x = torch.zeros(8, 8, 8, 8, dtype=self.dtype, device=self.device)
            x = x.to(memory_format=torch.channels_last).requires_grad_(backward)
            y = torch.conv2d(x, x[..., :3, :3]).flatten(1)
            y = torch.nn.functional.linear(y, y, y[0, :8])
            if backward:  # Autograd runs in another thread, which has separate handles.
                y.sum().backward()

        with ThreadPoolExecutor(1) as thread:
            if self.on_gpu:
                thread.submit(wake)  # A failure here recurs later, and is reported then.
            yield

    def __str__(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.on_gpu else "the CPU"
        return f"{name} in {next(key for key in _DTYPES if _DTYPES[key] == self.dtype)}"
