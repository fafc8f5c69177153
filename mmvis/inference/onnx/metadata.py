"""Writes and reads the metadata of an ONNX file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from mmvis.base.errors import MmvisError, require_version
from mmvis.base.files import spelt_out
from mmvis.config import Config
from mmvis.config.geometry import Geometry
from mmvis.config.sharing import without_paths
from mmvis.model.network import Network

VERSION = 1


class Metadata(msgspec.Struct):
    """Holds an ONNX file's metadata. Each field is a key there, with its value in JSON."""

    mmvis_format: int
    classes: list[str]
    input_size: tuple[int, int]  # the limits of the long and the short side
    geometry: Geometry
    mask_threshold: float
    tracker: dict[str, Any]
    config: dict[str, Any]  # without the tracker

    def full_config(self) -> dict[str, Any]:
        """Returns the stored config with the tracker's settings back in their place."""
        rest, tracker = self.config.get("test_cfg", {}), self.tracker
        if "conflicts" in tracker:  # An R-CNN of 0.2.0 is from before the tracker for footage.
            tracker = {"for_footage": True} | tracker
        return self.config | {"test_cfg": rest | {"tracker": tracker}}


def describe(network: Network, config: Config) -> dict[str, str]:
    """Returns the metadata for a network and its config, without any path."""
    values = without_paths(msgspec.to_builtins(config))
    metadata = Metadata(
        mmvis_format=VERSION,
        classes=network.classes,
        input_size=config.data.test.scales[0],
        geometry=network.geometry,
        mask_threshold=network.mask_threshold,
        tracker=values["test_cfg"].pop("tracker"),
        config=values,
    )
    fields: Any = spelt_out(metadata)
    fields["geometry"] = msgspec.structs.asdict(network.geometry)  # with its defaults spelt out
    return {key: msgspec.json.encode(value).decode() for key, value in fields.items()}


def read_metadata(texts: Mapping[str, str], path: Path) -> Metadata:
    """Parses the metadata of the file at `path`, or refuses it if it is not mmvis's."""
    if (version := texts.get("mmvis_format")) is None:
        raise MmvisError(
            f"{path} is not from mmvis export, or has lost its metadata. Export it again."
        )
    require_version(path, int(version) if version.isdecimal() else version, VERSION)
    ours = (key for key in Metadata.__struct_fields__ if key in texts)  # Other tools add their own.
    try:
        return msgspec.convert({key: msgspec.json.decode(texts[key]) for key in ours}, Metadata)
    except msgspec.MsgspecError as error:
        raise MmvisError(f"{path}: its metadata was altered ({error}). Export it again.") from None
