"""Compiles csrc/ with NVRTC, which torch's CUDA wheels bring, and caches the binaries."""

import hashlib
import logging
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmvis.base.errors import MmvisError
from mmvis.base.files import require_writable, write_bytes
from mmvis.base.paths import CSRC, cache_dir

log = logging.getLogger(__name__)

_DIGEST_BYTES = 32


def sources() -> list[str]:
    """Returns the names of the CUDA source files, without their suffix."""
    return sorted(path.stem for path in CSRC.glob("*.cu"))


def compile_all() -> list[Path]:
    """Compiles every kernel into the cache, and returns the files.

    The targets are those of TORCH_CUDA_ARCH_LIST, or else every GPU that NVRTC knows.
    """
    if listed := os.environ.get("TORCH_CUDA_ARCH_LIST", "").replace(";", " ").split():
        if wrong := [name for name in listed if not re.fullmatch(r"\d+\.\da?(\+PTX)?", name)]:
            raise MmvisError(f'TORCH_CUDA_ARCH_LIST has {wrong[0]!r}. Write it as in "7.0;9.0".')
        numbers = [re.sub(r"\D", "", name) for name in listed]
    else:
        numbers = _nvrtc().nvrtcGetSupportedArchs()[1]
    require_writable(cache_dir() / "kernels")
    jobs = [(source, f"sm_{number}") for number in numbers for source in sources()]
    for job in jobs:
        binary(*job)
    return [cache_path(*job) for job in jobs]


def binary(source: str, target: str) -> bytes:
    """Returns csrc/<source>.cu as machine code for a target like sm_90, or PTX for compute_90."""
    path = cache_path(source, target)
    with suppress(OSError):
        stored = path.read_bytes()
        digest, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if hashlib.sha256(code).digest() == digest:
            return code
    code = _compile(source, target)
    try:
        write_bytes(path, hashlib.sha256(code).digest() + code)
    except MmvisError as error:
        log.warning("%s Set MMVIS_CACHE to keep compiled kernels between runs.", error)
    return code


def cache_path(source: str, target: str) -> Path:
    """Returns a binary's place in the cache, which depends on the source and NVRTC's version."""
    files = [CSRC / f"{source}.cu", *sorted(CSRC.glob("*.cuh"))]
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]
    _, major, minor = _nvrtc().nvrtcVersion()
    return cache_dir() / "kernels" / f"{source}-{digest}-{target}-nvrtc{major}.{minor}.bin"


def _nvrtc() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError, OSError) as error:
        raise MmvisError(
            f"Cannot load NVRTC, which compiles the GPU kernels ({error}). It comes with the "
            "CUDA wheels of torch 2.11 and later: install one of those with pip."
        ) from None
    return nvrtc


def _compile(source: str, target: str) -> bytes:
    nvrtc = _nvrtc()
    path, headers = CSRC / f"{source}.cu", list(CSRC.glob("*.cuh"))
    _, program = nvrtc.nvrtcCreateProgram(
        path.read_bytes(),
        path.name.encode(),
        len(headers),
        [header.read_bytes() for header in headers],
        [header.name.encode() for header in headers],
    )

    def fetch(part: str) -> bytes:
        _, size = getattr(nvrtc, f"nvrtcGet{part}Size")(program)
        buffer = bytearray(size)
        getattr(nvrtc, f"nvrtcGet{part}")(program, buffer)
        return bytes(buffer)

    try:
        options = [f"--gpu-architecture={target}".encode(), b"--std=c++17"]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if status:
            report = fetch("ProgramLog").decode().strip("\0\n ")
            raise MmvisError(
                f"NVRTC cannot compile {path.name} for {target}: {report}\n"
                "GPUs older than sm_75, such as the V100, need torch's CUDA 12.6 wheels."
            )
        return fetch("PTX" if target.startswith("compute") else "CUBIN")
    finally:
        nvrtc.nvrtcDestroyProgram(program)
