"""Reads labels of any format through a user's own reader."""

import json
from pathlib import Path

import numpy as np

from mmvis.base.errors import MmvisError
from mmvis.config.plugins import build_plugin
from mmvis.config.sections import Plugin
from mmvis.masks import rle


def read_through(reader: Plugin, path: Path) -> bytes:
    """Returns what the reader makes of a file or a folder, as the JSON of an annotation file."""
    if not path.exists():
        raise MmvisError(f"There is no {path} for {reader.type} to read. Correct ann_file.")
    labels = build_plugin(reader, "reader", ("read",)).read(path)
    try:
        return json.dumps(labels, default=_as_json, allow_nan=False).encode()
    except (TypeError, ValueError) as error:
        raise MmvisError(
            f"{reader.type} gave what an annotation file cannot hold, for {path}: {error}. Give "
            "finite numbers, text, lists, dicts, and masks as arrays of bool."
        ) from None


def _as_json(value: object) -> object:
    if isinstance(value, np.ndarray) and value.ndim == 2 and value.dtype == bool:
        return rle.encode(rle.from_bitmap(value), *value.shape)
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.ndim < 2):
        return value.tolist()
    if isinstance(value, bytes):  # as pycocotools gives a mask's counts
        return value.decode()
    if isinstance(value, Path):
        return str(value)
    kind = f"an array of {value.dtype}" if isinstance(value, np.ndarray) else type(value).__name__
    raise TypeError(kind)
