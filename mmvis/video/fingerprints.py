"""Identifies footage by its content, whatever its name and wherever it lies."""

import hashlib
from contextlib import suppress

from mmvis.video.depth import spread
from mmvis.video.footage import Footage, FrameFolder

_SAMPLES, _SAMPLE_BYTES = 128, 2**15  # Footage of up to 4 MiB is read whole.
_LEAST_SAMPLES = 8  # of a file, so that one frame of a long folder is sampled throughout


def fingerprint(footage: Footage) -> str:
    """Hashes every file's size, and samples of the bytes that are spread over all the footage."""
    digest, files = hashlib.sha256(), footage.files
    if isinstance(footage, FrameFolder):
        digest.update(b"%d frames " % footage.count)
    sampled = set(spread(len(files), _SAMPLES))
    samples = max(_SAMPLES // len(files), _LEAST_SAMPLES)
    for position, path in enumerate(files):
        with suppress(OSError):  # Reading the frames will report it.
            digest.update(b"%d " % (size := path.stat().st_size))
            if position in sampled:
                with path.open("rb") as file:
                    for block in spread(-(-size // _SAMPLE_BYTES), samples):
                        file.seek(block * _SAMPLE_BYTES)
                        digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:20]
