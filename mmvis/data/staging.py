"""Copies a data set's frames to a node's local disk."""

import logging
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mmvis.base.errors import MmvisError, counted
from mmvis.base.files import write_errors
from mmvis.base.prefetch import prefetch
from mmvis.drawing.overlay import encode_image
from mmvis.labels.dataset import Dataset
from mmvis.video.frames import DepthScales, FrameError, Size, has_high_bit_depth, read_frame

log = logging.getLogger(__name__)

_THREADS = 16  # A cluster's file system answers slowly, but answers many at once.


def staged(dataset: Dataset, scratch: Path, copy: bool) -> Dataset:
    """Returns the data set with its frames under `scratch`. One rank of each node should `copy`."""
    root = scratch / f"mmvis-{dataset.annotations.checksum:08x}"
    scales = DepthScales()

    def copy_frame(name: str) -> None:
        if not (root / name).resolve().is_relative_to(root.resolve()):
            raise MmvisError(
                f"Cannot stage {name}, which is outside the folder of frames. Do not stage."
            )
        with write_errors(root / name):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            _copy(dataset.image_root / name, root / name, sizes[name], scales)

    if copy:
        videos = dataset.annotations.videos
        sizes = {name: (video.width, video.height) for video in videos for name in video.file_names}
        list(prefetch(copy_frame, sizes, _THREADS))
        log.info("Copied %s to %s", counted(len(sizes), "frame"), root)
    return replace(dataset, image_root=root)


def _copy(source: Path, target: Path, frame_size: Size, scales: DepthScales) -> None:
    """Copies a frame. One of high bit depth is scaled to 8 bits now.

    Its range depends on other files of its folder, which may not be copied.
    """
    with suppress(FrameError):  # Whoever reads the copy reports it.
        if has_high_bit_depth(source):
            content = encode_image(".png", read_frame(source, frame_size, scales))
            target.write_bytes(content)  # Decoders go by the content, not the suffix.
            return
    shutil.copyfile(source, target)
