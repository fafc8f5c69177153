"""Reads and writes .pth and safetensors files, and never runs code from one."""

import pickle
import tarfile
import warnings
import zipfile
from collections import OrderedDict
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

import msgspec
import safetensors.torch
import torch

from mmvis.base.errors import MmvisError
from mmvis.base.files import atomic_write, read_start, write_bytes
from mmvis.base.paths import is_onnx

_HEADER_KEY = "mmvis"  # In a safetensors file: all but the state_dict, as JSON.


class DamagedFile(MmvisError):
    """Reports a file of weights that is cut off or corrupt."""


def read_container(path: Path) -> dict[str, Any]:
    """Reads the dict in a .pth or safetensors file, with its tensors on the CPU."""
    if is_onnx(path):
        raise MmvisError(f"{path} is an ONNX file, which can only track. Give its checkpoint.")
    start = read_start(path, 9)
    try:
        content = _read_safetensors(path) if start[8:] == b"{" else _read_pickle(path, start)
    except (MmvisError, MemoryError):
        raise
    except Exception:  # Which error a damaged file causes depends on where the damage is.
        content = None
    if not isinstance(content, dict):
        raise DamagedFile(
            f"{path} is cut off, damaged, or not a dict of weights. Copy or download it again."
        )
    return content


def write_container(path: Path, content: dict[str, Any], legacy: bool = False) -> None:
    """Writes a dict as .pth or safetensors, as the path's suffix says.

    A `legacy` .pth file opens in PyTorch before 1.6.
    """
    if path.suffix == ".safetensors":
        tensors = {name: tensor.contiguous() for name, tensor in content["state_dict"].items()}
        header = msgspec.json.encode({k: v for k, v in content.items() if k != "state_dict"})
        write_bytes(path, safetensors.torch.save(tensors, {_HEADER_KEY: header.decode()}))
        return
    with atomic_write(path) as file:
        output: Any = _Output(file)
        torch.save(content, output, _use_new_zipfile_serialization=not legacy)
        if output.error:
            raise output.error


class _Output:
    """Writes a file, but hides a failed write from torch and drops all that follows it.

    torch would report another error in its place, and on Windows may crash afterwards.
    """

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.error: OSError | None = None

    def write(self, data: bytes) -> int:
        try:
            if self.error is None:
                self.file.write(data)
        except OSError as error:
            self.error = error
        return len(data)

    def flush(self) -> None:
        """Leaves the flushing to the owner of the file."""


def _read_safetensors(path: Path) -> dict[str, Any]:
    with safetensors.safe_open(path, "pt") as file:
        header = (file.metadata() or {}).get(_HEADER_KEY, "{}")
    return {**msgspec.json.decode(header), "state_dict": safetensors.torch.load_file(path)}


def _read_pickle(path: Path, start: bytes) -> object:
    """Unpickles a .pth file safely. Returns None if a checksum is wrong."""
    if start.startswith(b"PK"):
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith("constants.pkl") for name in archive.namelist()):
                raise MmvisError(f"{path} is a TorchScript program. Save its state_dict instead.")
            # torch.load does not look at the checksums, so it would pass flipped bits.
            if any(entry.CRC for entry in archive.infolist()) and archive.testzip():
                return None
    elif tarfile.is_tarfile(path) and any(start):
        raise MmvisError(
            f"{path} is in the tar format of PyTorch 0.1, which cannot be opened safely. "
            "For ImageNet ResNets, use a name such as modelzoo://resnet50."
        )
    with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        try:
            return torch.load(file, "cpu", weights_only=True)
        except pickle.UnpicklingError:
            file.seek(0)
            return torch.load(file, "cpu", pickle_module=_inert_pickle, weights_only=False)


class _Inert(dict[object, object]):
    """Stands in for any class or function that a pickle names, and keeps only dict items."""

    def __init__(self, *arguments: object, **keywords: object) -> None:
        super().__init__()

    def __call__(self, *arguments: object) -> "_Inert":
        return _Inert()

    def __setstate__(self, state: object) -> None:
        pass

    def extend(self, items: object) -> None:
        pass

    append = extend


class _InertUnpickler(pickle.Unpickler):
    """Builds tensors and containers. Metadata from NumPy, mmcv or mmengine comes out empty."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if module == "torch._utils" and name in ("_rebuild_tensor_v2", "_rebuild_parameter"):
            rebuild = getattr(torch._utils, name)
            return lambda *arguments: rebuild(*arguments)  # A pickle can alter what it is given.
        return type("Inert", (_Inert,), {})


def _inert_load(file: BinaryIO, **options: Any) -> object:
    return _InertUnpickler(file, **options).load()


_inert_pickle = ModuleType("inert_pickle")
vars(_inert_pickle).update(Unpickler=_InertUnpickler, load=_inert_load)
