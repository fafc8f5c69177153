"""Reads and writes exemplars.npz: some crops of each identity, by which it is known again."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile
from zlib import error as BadStream

import numpy as np
from numpy.typing import NDArray

from mmvis.base.errors import MmvisError, require_version
from mmvis.base.files import atomic_write
from mmvis.base.groups import Ints

VERSION = 1
EXEMPLARS = "exemplars.npz"  # in a video's folder of the store
HEIGHT, WIDTH = 24, 48

Crops = NDArray[np.uint8]  # [N, HEIGHT, WIDTH, 4] as BGR and the mask, and 0 outside the mask


class Exemplars(NamedTuple):
    """Holds crops of a video's identities."""

    crops: Crops
    tracks: Ints  # [N]
    classes: NDArray[np.str_]  # [N], as `--count` has named them, or empty for all together

    def of_class(self, name: str) -> "Exemplars":
        """Returns the exemplars of one count."""
        return Exemplars._make(column[self.classes == name] for column in self)


def write_exemplars(path: Path, parts: Sequence[Exemplars]) -> None:
    """Writes the exemplars of one video, which come in a part for each count."""
    exemplars = Exemplars._make(map(np.concatenate, zip(*parts, strict=True)))
    with atomic_write(path) as file:
        np.savez_compressed(file, version=VERSION, **exemplars._asdict())


def read_exemplars(path: Path) -> Exemplars:
    """Reads the exemplars of one video."""
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            require_version(path, arrays["version"].item(), VERSION)
            found = Exemplars._make(arrays[name] for name in Exemplars._fields)
        if found.crops.shape != (*found.tracks.shape, HEIGHT, WIDTH, 4):
            raise ValueError
    except (OSError, EOFError, ValueError, KeyError, BadZipFile, BadStream):
        raise MmvisError(f"Cannot read {path}. Restore it, or track that video again.") from None
    return found
