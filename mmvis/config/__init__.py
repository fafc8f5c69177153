"""Config files: run one, apply overrides, and check the result into typed settings."""

from collections.abc import Mapping
from pathlib import Path

from mmvis.config.check import check
from mmvis.config.loader import find_config, override, read_values
from mmvis.config.schema import Config

__all__ = ["Config", "load_config"]


def load_config(source: str | Path, options: Mapping[str, object] | None = None) -> Config:
    """The settings of a config file, or of a shipped config by name.

    `options` overrides values by dotted key, as in `{"optimizer.lr": 0.01}`.
    """
    path = find_config(source)
    values = read_values(path)
    values.setdefault("work_dir", f"work_dirs/{path.stem}")
    for key, value in (options or {}).items():
        values = override(values, key, value)
    return check(values, f"{path} with its options" if options else str(path))
