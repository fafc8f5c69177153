"""Where the shipped files and the cache are."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel holds these folders inside the package; a checkout holds them beside it.
_ROOT = _PACKAGE if (_PACKAGE / "csrc").is_dir() else _PACKAGE.parent

CSRC = _ROOT / "csrc"
CONFIGS = _ROOT / "configs"


def cache_dir() -> Path:
    """The folder for compiled kernels and downloads. It may be absent or read-only."""
    if chosen := os.environ.get("MMVIS_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mmvis")
