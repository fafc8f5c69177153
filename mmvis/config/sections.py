"""Defines the base classes and number types of typed settings, and ways to walk through them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

Values = dict[str, Any]  # a config as plain nested dicts

Count = Annotated[int, Meta(ge=1)]
Natural = Annotated[int, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
BelowOne = Annotated[float, Meta(ge=0, lt=1)]


class Section(msgspec.Struct, kw_only=True):
    """Holds one dict of a config file, with a typed field for each key."""


class OpenSection(Section, kw_only=True):
    """Keeps its unknown keys as `options` for a class that mmvis does not know."""

    options: dict[str, Any] = msgspec.field(default_factory=dict)


class Plugin(OpenSection, kw_only=True):
    """Names a part of your own. Its other keys are the arguments of the part's constructor.

    Attributes:
        type: the class, as `package.module:Class`.
    """

    type: str


def plain(value: Any) -> Any:
    """Returns a copy in which every sequence is a list, and every path is text."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value


def leaves(values: Values, prefix: str = "") -> Iterator[tuple[str, object]]:
    """Yields the dotted key and the value of each setting that is not a dict."""
    for key, value in values.items():
        if isinstance(value, dict):
            yield from leaves(value, prefix if key == "options" else f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def names_plugin(section: object) -> bool:
    """Tells whether a section's plain values name a user's class as their `type`."""
    return isinstance(section, dict) and ":" in str(section.get("type"))


def plugins_in(settings: object) -> Iterator[str]:
    """Yields the `type` of each part in these settings that would have to be imported."""
    if isinstance(settings, Section):
        if ":" in (name := getattr(settings, "type", "")):
            yield name
        settings = msgspec.structs.asdict(settings)
    if isinstance(settings, dict | tuple):
        for inner in settings.values() if isinstance(settings, dict) else settings:
            yield from plugins_in(inner)
