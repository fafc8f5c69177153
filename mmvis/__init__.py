"""MaskTrack R-CNN for video instance segmentation.

The names below are imported on first use, so that commands without a network start without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mmvis.config import load_config
    from mmvis.errors import MmvisError
    from mmvis.training.run import train

__version__ = "0.1.0"
__all__ = ["MmvisError", "load_config", "train"]

_HOMES = {"MmvisError": "errors", "load_config": "config", "train": "training.run"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'mmvis' has no attribute {name!r}")
    return getattr(import_module(f"mmvis.{_HOMES[name]}"), name)
