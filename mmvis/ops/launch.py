"""Launches the kernels of csrc/ on torch's current stream, also during graph capture."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor

from mmvis.ops import compiler

Argument = Tensor | int | float | ctypes.Structure | None

THREADS = 256
PACK = 8  # channels that a thread moves at once, as in csrc/numbers.cuh


def launch(
    source: str,
    kernel: str,
    device: torch.device,
    grid: tuple[int, int],
    *arguments: Argument,
    threads: int = THREADS,
) -> None:
    """Runs a kernel of csrc/<source>.cu on a grid of blocks of that many threads.

    Tensors and None are passed as pointers, ints as `int` and floats as `float`.
    """
    if 0 in grid:
        return
    values = [_to_c(argument) for argument in arguments]
    pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    function = _function(source, kernel, device.index)
    stream = torch.cuda.current_stream(device.index).cuda_stream
    shape = (*grid, 1, threads, 1, 1)
    with torch_context(device.index):
        _call("cuLaunchKernel", function, *shape, 0, stream, ctypes.addressof(pointers), 0)


def blocks(threads: int) -> int:
    """Returns how many blocks it takes to have that many threads."""
    return -(-threads // THREADS)


def aligned(tensor: Tensor) -> Tensor:
    """Returns the tensor, contiguous and at an address fit for 16-byte accesses."""
    tensor = tensor.contiguous()
    return tensor.clone() if tensor.data_ptr() % 16 else tensor


def cells_of(maps: Tensor) -> Tensor:
    """Returns [B, C, H, W] as an aligned [B, H, W, C], without a copy if it is channels-last."""
    return aligned(maps.permute(0, 2, 3, 1))


def typed(kernel: str, tensor: Tensor) -> str:
    """Returns the name of the kernel's version for the tensor's dtype."""
    return f"{kernel}_{str(tensor.dtype).removeprefix('torch.')}"


def working_dtype(parameter: Tensor) -> torch.dtype:
    """Returns autocast's dtype if that is on, and else the parameter's.

    A kernel that writes this dtype spares the next layer a cast.
    """
    return torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled() else parameter.dtype


def _to_c(argument: Argument) -> Any:
    if isinstance(argument, Tensor):
        return ctypes.c_void_p(argument.data_ptr())
    if isinstance(argument, int):
        return ctypes.c_int(argument)
    if isinstance(argument, float):
        return ctypes.c_float(argument)
    return ctypes.c_void_p() if argument is None else argument


@cache
def _function(source: str, kernel: str, device: int) -> Any:
    with torch_context(device):
        return _call("cuModuleGetFunction", _module(source, device), kernel.encode())


@cache
def _module(source: str, device: int) -> Any:
    major, minor = torch.cuda.get_device_capability(device)
    return _call("cuModuleLoadData", compiler.binary(source, f"sm_{major}{minor}"))


@cache
def _primary_context(device: int) -> Any:
    return _call("cuDevicePrimaryCtxRetain", _call("cuDeviceGet", device))


@contextmanager
def torch_context(device: int) -> Iterator[None]:
    """Makes torch's CUDA context current, which on autograd's threads it may not be yet."""
    _call("cuCtxPushCurrent", _primary_context(device))
    try:
        yield
    finally:
        _call("cuCtxPopCurrent")


@cache
def _driver(name: str) -> Any:
    from cuda.bindings import driver

    return getattr(driver, name)


def _call(name: str, *arguments: object) -> Any:
    status, *results = _driver(name)(*arguments)
    if status:
        raise RuntimeError(f"{name} failed with {status!r}")
    return results[0] if results else None
