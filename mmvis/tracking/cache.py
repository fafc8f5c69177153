"""Reads and writes the detection cache of `mmvis test`, with which a tracker is rerun alone."""

import zipfile
from itertools import accumulate, islice, pairwise
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import asdict, replace

from mmvis.base.errors import MmvisError, require_version
from mmvis.base.files import atomic_write
from mmvis.config import Config, with_all_queries, with_options
from mmvis.formats.record import checksum
from mmvis.labels.annotations import Annotations
from mmvis.masks import rle
from mmvis.structures.detections import ARRAYS, FrameDetections

_VERSION = 1


def origin_of(config: Config, checkpoint: Path, annotations: Annotations) -> str:
    """Describes all that the detections depend on, as text."""
    config, split = with_all_queries(config), config.data.test
    inputs = annotations.checksum, split.scales, split.size_divisor, config.data.train.img_norm_cfg
    return msgspec.json.encode([_VERSION, checksum(checkpoint), _network(config), inputs]).decode()


def _network(config: Config) -> object:
    model = replace(config.model, pretrained=None)
    return model, *_detecting(config).values(), config.precision, config.checkpoint_classes


def _detecting(config: Config) -> dict[str, object]:
    return {name: section for name, section in asdict(config.test_cfg).items() if name != "tracker"}


def _respelt(stored: str, config: Config) -> str:
    """Rewrites an origin as this release would. Earlier ones had other keys for the same model."""
    version, weights, (model, *sections, precision, classes), inputs = msgspec.json.decode(stored)
    if model["type"] != config.model.type:
        return stored
    test = dict(zip(_detecting(config), sections, strict=True))
    values = msgspec.to_builtins(config) | {"model": model, "test_cfg": test}
    then = with_options(
        values, {"precision": precision, "checkpoint_classes": classes}, "its config"
    )
    return msgspec.json.encode([version, weights, _network(then), inputs]).decode()


def save_detections(path: Path, origin: str, videos: list[list[FrameDetections]]) -> None:
    """Writes every frame's detections, before linking, with their origin."""
    frames = [frame for video in videos for frame in video]
    arrays = {
        k: np.concatenate([getattr(frame, k) for frame in frames]) for k in frames[0].arrays()
    }
    masks = " ".join(mask["counts"] for frame in frames for mask in frame.masks)
    arrays["masks"] = np.frombuffer(masks.encode(), np.uint8)
    arrays["counts"] = np.array([len(frame.scores) for frame in frames])
    with atomic_write(path) as file:
        np.savez(file, allow_pickle=False, origin=origin, **arrays)


def load_detections(
    path: Path, origin: str, config: Config, annotations: Annotations
) -> list[list[FrameDetections]]:
    """Reads the cached detections by video, and refuses those of another origin."""
    try:
        with np.load(path) as file:
            require_version(path, msgspec.json.decode(stored := str(file["origin"]))[0], _VERSION)
            if _respelt(stored, config) != origin:
                raise ValueError("they come from other weights, videos or detection settings")
            arrays = {name: file[name] for name in ARRAYS if name in file}
            counts = file["counts"].tolist()
            texts = file["masks"].tobytes().decode().split(" ")
    except (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise MmvisError(
            f"Cannot take detections from {path}: {error}. Remove it, or name another file."
        ) from None
    spans = pairwise(accumulate(counts, initial=0))

    def frame(start: int, end: int, size: tuple[int, int]) -> FrameDetections:
        masks = [rle.Rle(size=size, counts=text) for text in texts[start:end]]
        return FrameDetections(masks=masks, **{k: x[start:end] for k, x in arrays.items()})

    return [
        [frame(*span, (video.height, video.width)) for span in islice(spans, len(video.file_names))]
        for video in annotations.videos
    ]
