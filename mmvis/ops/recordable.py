"""Detects when a plug-in's code cannot be replayed as a CUDA graph."""

import random
import traceback
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import nn

_LIBRARIES = (Path(torch.__file__).parent, Path(__file__).parent.parent)


class NotRecordable(Exception):
    """Reports which code cannot be recorded as a CUDA graph, and why."""


@contextmanager
def watching(modules: Mapping[str, nn.Module]) -> Iterator[None]:
    """Raises NotRecordable if the block, which is being recorded, needs the host.

    A wait for the host is refused before it can spoil the recording.
    """
    for name, module in modules.items():
        if getattr(module, "eager", False):
            raise NotRecordable(f"{name} has eager = True.")
    before, mode = _host_generators(), torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    except RuntimeError as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise NotRecordable(f"{_culprit(error)} needs the host ({cause}).") from None
    finally:
        torch.cuda.set_sync_debug_mode(mode)
    if _host_generators() != before:
        raise NotRecordable(
            f"{' or '.join(modules)} draws random numbers on the host, which a graph would repeat."
        )


def _host_generators() -> tuple[object, ...]:
    _, keys, position, *_ = np.random.get_state()
    torchs = torch.get_rng_state().numpy().tobytes()
    return random.getstate(), np.asarray(keys).tobytes(), position, torchs


def _culprit(error: Exception) -> str:
    """Returns the file and line of the innermost call that is in neither torch nor mmvis."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [f for f in frames if not any(map(Path(f.filename).is_relative_to, _LIBRARIES))]
    frame = (theirs or frames)[-1]
    return f"{frame.filename}, line {frame.lineno},"
