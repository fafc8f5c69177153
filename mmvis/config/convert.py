"""Converts plain values to typed sections, and words each fault in a config file's terms."""

from collections.abc import Callable
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin

import msgspec

from mmvis.base.errors import suggestion
from mmvis.config.sections import OpenSection, Plugin, Section, Values, names_plugin

Report = Callable[[str], None]

OWN_CLASS = "A class of your own is named as package.module:Class."


def convert(value: object, hint: Any, key: str, report: Report) -> Any:
    """Returns the value at a `key` as the type `hint`, and reports each fault.

    The result is of no use if anything was reported.
    """
    members = get_args(hint) if isinstance(hint, UnionType) else (hint,)
    if value is None and NoneType in members:
        return None
    if sections := list(filter(is_section, members)):
        if not isinstance(value, dict):
            return report(f"{key} = {value!r} is not valid. Expected dict.")
        kind = _choose(sections, value, key, report)
        return kind and _section(value, kind, f"{key}." if key else "", report)
    if get_origin(hint) is dict and isinstance(value, dict):
        inner = get_args(hint)[1]
        return {name: convert(item, inner, f"{key}.{name}", report) for name, item in value.items()}
    if get_origin(hint) is tuple and is_section(inner := get_args(hint)[0]):
        if not isinstance(value, list | tuple):
            return report(f"{key} = {value!r} is not valid. Expected a list of dicts.")
        return tuple(convert(item, inner, f"{key}[{i}]", report) for i, item in enumerate(value))
    try:
        return msgspec.convert(value, hint)
    except msgspec.ValidationError as error:
        return report(f"{key} = {value!r} {_explain(str(error), value, hint)}")


def is_section(hint: object) -> bool:
    """Tells whether a type hint is a section of a config."""
    return isinstance(hint, type) and issubclass(hint, Section)


@cache
def fields_of(kind: type[Section]) -> dict[str, msgspec.structs.FieldInfo]:
    """Returns a section's fields by name."""
    return {field.name: field for field in msgspec.structs.fields(kind)}


def _choose(kinds: list[Any], values: Values, key: str, report: Report) -> Any:
    """Returns the kind of section that the values' `type` names, or else the first of `kinds`."""
    plugin = next((kind for kind in kinds if issubclass(kind, Plugin)), None)
    if plugin and names_plugin(values):
        return plugin
    if not plugin or "type" not in values:
        return kinds[0]
    known = {
        name: kind
        for kind in kinds
        if "type" in fields_of(kind)
        for name in get_args(fields_of(kind)["type"].type)
    }
    name = str(values["type"])
    if name not in known:
        advice = f"{suggestion(name, known)} " if known else ""
        report(f"{key}.type = {values['type']!r} is not supported. {advice}{OWN_CLASS}")
    return known.get(name)


def _section(values: Values, kind: type[Section], prefix: str, report: Report) -> Section | None:
    fields = fields_of(kind)
    others = {name: value for name, value in values.items() if name not in fields}
    settings = {
        name: convert(value, fields[name].type, prefix + name, report)
        for name, value in values.items()
        if name in fields
    }
    if issubclass(kind, OpenSection):
        options = (settings.get("options") or {}) | others
        settings["options"] = {k: _storable(v, f"{prefix}{k}", report) for k, v in options.items()}
    else:
        for name in others:
            report(f"unknown key {prefix}{name}. {suggestion(str(name), fields)}")
    missing = [name for name, field in fields.items() if field.required and name not in values]
    for name in missing:
        report(f"{prefix}{name} is missing. Add it, or inherit it through _base_.")
    return None if missing else kind(**settings)


def _storable(value: object, key: str, report: Report) -> Any:
    """Returns a value as it will come back from a checkpoint, or reports that it cannot."""
    try:
        return msgspec.json.decode(msgspec.json.encode(value))
    except TypeError:
        return report(f"{key} = {value!r} is not valid. Give numbers, text, lists and dicts.")


def _explain(message: str, value: object, hint: Any) -> str:
    """Rewords an error of msgspec, which speaks of JSON, for a config in Python."""
    literals = [part for part in (hint, *get_args(hint)) if get_origin(part) is Literal]
    if literals and message.startswith("Invalid enum value"):
        return f"is not supported. {suggestion(str(value), map(str, get_args(literals[0])))}"
    cause = message.partition(" - at `$")[0].replace("`", "")
    for json_word, python_word in (("object", "dict"), ("array", "list"), ("null", "None")):
        cause = cause.replace(json_word, python_word)
    return f"is not valid. {cause}."
