"""Names the shipped folders, the files of a data set and of a folder of tracks, and the cache."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
# A wheel holds these folders inside the package; a checkout holds them beside it.
_ROOT = _PACKAGE if (_PACKAGE / "csrc").is_dir() else _PACKAGE.parent

CSRC = _ROOT / "csrc"
CONFIGS = _ROOT / "configs"

LABELS, FRAMES = "labels.json", "frames"  # in a folder from `mmvis convert`
FRAMES_LINK = "frames.link"  # from `mmvis split`: where the frames are, if not in FRAMES
LEARNT_LABELS = "background_labels"  # in the work directory of a run on raw footage
PREVIEW = "outlines.jpg"  # of a few of those labels, in their folder
DATABASE = "edits.db"  # in a folder of edits
# In a folder from `mmvis track`:
RECORD, TABLE, VIDEO_TABLE, JOINS = "tracking.json", "tracks.csv", "videos.csv", "joins.csv"
MODEL = "model"  # the work directory of a model that was trained for these tracks
RESULTS, VIDEO_LIST = "results.json", "videos.json"


def cache_dir() -> Path:
    """Returns the folder for compiled kernels and downloads. It may be absent or read-only."""
    if chosen := os.environ.get("MMVIS_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mmvis")


def is_onnx(path: Path) -> bool:
    """Tells by its name whether a file is an ONNX model."""
    return path.suffix.lower() == ".onnx"
