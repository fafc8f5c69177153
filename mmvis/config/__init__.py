"""Config files: run one, apply overrides, and check the result into typed settings."""

from collections.abc import Mapping
from pathlib import Path

from mmvis.config.check import check
from mmvis.config.loader import Values, find_config, override, read_values
from mmvis.config.schema import Config

__all__ = ["DEFAULT_CONFIG", "PLUS_CONFIG", "Config", "load_config", "with_options"]

DEFAULT_CONFIG = "masktrack_r50_fpn_1x_youtubevos"
PLUS_CONFIG = "masktrack_r50_fpn_plus_youtubevos"


def load_config(source: str | Path, options: Mapping[str, object] | None = None) -> Config:
    """The settings of a config file, or of a shipped config by name.

    `options` overrides values by dotted key, as in `{"optimizer.lr": 0.01}`.
    """
    path = find_config(source)
    values = read_values(path)
    values.setdefault("work_dir", f"work_dirs/{path.stem}")
    return with_options(values, options or {}, path)


def with_options(values: Values, options: Mapping[str, object], origin: object) -> Config:
    for key, value in options.items():
        values = override(values, key, value)
    return check(values, f"{origin} with its options" if options else str(origin))
