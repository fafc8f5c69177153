"""Defines mmvis's checkpoint, a dict of tensors and plain values. docs/weights.md describes it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from torch import Tensor

from mmvis import __version__
from mmvis.base.errors import MmvisError
from mmvis.config.geometry import Geometry

FORMAT = "mmvis"
VERSION = 2  # Version 1 has no `trained_on`, and its config names none but mmvis's own parts.


class Progress(msgspec.Struct, frozen=True, order=True):
    """Says how far a run has come. Later points compare as greater."""

    epoch: int = 0  # epochs finished
    batch: int = 0  # batches finished in the next one
    iter: int = 0  # steps finished in all


class Meta(msgspec.Struct):
    """Holds what a checkpoint stores beside its tensors and its optimizer's state."""

    classes: list[str]
    geometry: Geometry
    config: dict[str, Any]
    progress: Progress
    data_checksums: list[int]  # of the training annotation files
    step_pairs: int  # over all ranks
    mmvis_version: str = __version__
    trained_on: bytes = b""  # the fingerprints of the labelled frames, in this run and those before


def pack(
    meta: Meta, tensors: Mapping[str, Tensor], optimizer: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Returns the dict that is saved as a checkpoint."""
    content = {"format": FORMAT, "version": VERSION, "meta": msgspec.to_builtins(meta)}
    return content | {"state_dict": dict(tensors)} | ({"optimizer": optimizer} if optimizer else {})


def unpack_meta(content: Mapping[str, Any], path: Path) -> Meta | None:
    """Returns the meta of a checkpoint's dict, or None if it is another project's."""
    if not isinstance(content.get("format"), str) or content["format"] != FORMAT:
        return None
    if content.get("version") not in range(1, VERSION + 1):
        raise MmvisError(
            f"{path} has format version {content.get('version')}, and mmvis {__version__} reads "
            f"those up to {VERSION}. Upgrade mmvis."
        )
    try:
        return msgspec.convert(content.get("meta"), Meta)
    except msgspec.ValidationError as error:
        raise MmvisError(
            f"{path}: its meta was altered ({error}). Use the file as saved."
        ) from None
