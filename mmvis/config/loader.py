"""Reads a config file, its bases and its overrides into plain nested dicts."""

import ast
import traceback
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from mmvis.base.errors import MmvisError, suggestion
from mmvis.base.files import read_json, read_utf8
from mmvis.base.paths import CONFIGS
from mmvis.config.original import keep_original_places, refuse_later_spelling
from mmvis.config.schema import Config
from mmvis.config.sections import Values, plain

# The original's file defines these only to fill in `data`. Changing one later, in a derived file
# or an option, still changes every split that used it.
SHARED_NAMES = ("data_root", "dataset_type", "img_norm_cfg")


def find_config(source: str | Path, beside: Path = Path()) -> Path:
    """Returns the file at `source`, or else the shipped config of that name."""
    path = beside / source
    if path.is_file():
        return path
    shipped = {file.stem: file for file in CONFIGS.glob("*.py")}
    name = path.name.removesuffix(".py")
    if Path(source).parent not in (Path(), Path("configs")):
        raise MmvisError(f"There is no config file {path}.")
    if name not in shipped:
        raise MmvisError(
            f"There is no config file {path}, and no shipped config of that name. "
            + suggestion(name, shipped)
        )
    return shipped[name]


def read_values(path: Path, children: tuple[Path, ...] = (), without: Path | None = None) -> Values:
    """Returns a file's values, merged over those of the files that its `_base_` names.

    `children` are the files that inherit from it. The base `without` is skipped.
    """
    if path.resolve() in children:
        raise MmvisError(f"{path} inherits from itself. Break the cycle of _base_ files.")
    if path.suffix.lower() == ".json":
        stated = read_json(path, Values)
    elif path.suffix.lower() == ".py":
        stated = _run(path)
    else:
        raise MmvisError(f"{path} is not a config: give a .py or .json file.")
    refuse_later_spelling(stated, path)
    bases = stated.pop("_base_", [])
    bases = [bases] if isinstance(bases, str) else bases
    if not isinstance(bases, list | tuple) or not all(isinstance(base, str) for base in bases):
        raise MmvisError(f"{path}: _base_ must be a file name or a list of them.")
    values: Values = {}
    for base in bases:
        if (parent := find_config(base, path.parent)).resolve() == without:
            continue
        inherited = read_values(parent, (*children, path.resolve()), without)
        inherited.pop("work_dir", None)  # Two configs must not share a run by accident.
        values = update(values, inherited)
    return update(values, stated)


def parse_option(text: str) -> tuple[str, object]:
    """Splits `a.b=1` into its key and value.

    The value is a Python literal, true, false or none, or else plain text.
    """
    key, equals, value = text.partition("=")
    if not equals or not key:
        raise MmvisError(f"Cannot read the option {text!r}. Write KEY=VALUE, with no spaces.")
    words = {"none": None, "true": True, "false": False}
    try:
        return key, words[value.lower()] if value.lower() in words else ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError):
        return key, value


def override(values: Values, key: str, value: object) -> Values:
    """Returns the values with the one at a dotted key changed."""
    change: Any = value
    for name in reversed(key.split(".")):
        change = {name: change}
    changed = update(values, change)
    moves_root = key == "data_root" and Path(str(value)) != Path(str(values.get(key)))
    if moves_root and changed.get("data") == values.get("data"):
        raise MmvisError(
            f"data_root={value} would change nothing, as this config's data does not lie under a "
            "data_root. Set ann_file and img_prefix in data.train, data.val or data.test."
        )
    return changed


def _run(path: Path) -> Values:
    """Runs a config in Python, and returns the settings that it defines."""
    source = read_utf8(path)
    names: Values = {"__file__": str(path)}
    try:
        tree = ast.parse(source, str(path))
        exec(compile(tree, str(path), "exec"), names)
    except SyntaxError as error:
        raise MmvisError(f"{path}, line {error.lineno}: {error.msg}.") from None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = next((frame.lineno for frame in frames if frame.filename == str(path)), 1)
        raise MmvisError(f"{path}, line {line}: {type(error).__name__}: {error}") from None

    # A name that the file itself reads is a helper variable; any other must be a setting.
    helpers = {
        node.id
        for node in ast.walk(tree)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    }
    settings = {"_base_", *SHARED_NAMES, *Config.__struct_fields__}

    def is_helper(name: str, value: object) -> bool:
        return name in helpers or name[0] == "_" or callable(value) or isinstance(value, ModuleType)

    return {k: v for k, v in names.items() if k in settings or not is_helper(k, v)}


def update(values: Values, changes: Values) -> Values:
    """Returns the values with `changes` merged in. A shared name also changes the splits."""
    changes = plain(changes)
    if "img_norm_cfg" in changes:  # A stored config has it only where it is used.
        with suppress(KeyError, TypeError):
            values = {"img_norm_cfg": values["data"]["train"]["img_norm_cfg"]} | values
    shared = _merge(values, {name: changes[name] for name in SHARED_NAMES if name in changes})
    if isinstance(data := values.get("data"), dict):
        shared["data"] = {name: _follow(split, values, shared) for name, split in data.items()}
    merged = plain(_merge(shared, changes))
    keep_original_places(values, merged)
    return merged


def _follow(split: object, old: Values, new: Values) -> object:
    """Returns a split's settings after the shared names have changed from `old` to `new`."""
    if not isinstance(split, dict):
        return split
    split = dict(split)
    for key, name in (("type", "dataset_type"), ("img_norm_cfg", "img_norm_cfg")):
        if name in old and split.get(key) == old[name]:
            split[key] = new[name]
    before, after = old.get("data_root"), new.get("data_root")
    if before is None or before == after:
        return split

    def moved(path: Any) -> Any:
        if isinstance(path, list):
            return [moved(item) for item in path]
        if isinstance(path, str) and Path(path).is_relative_to(str(before)):
            return str(str(after) / Path(path).relative_to(str(before)))
        return path

    return split | {key: moved(split[key]) for key in ("ann_file", "img_prefix") if key in split}


def _merge(base: Values, changes: Values) -> Values:
    """Merges dicts key by key, unless the new one says `_delete_=True`. Other values replace."""
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(value, dict):
            inherited = merged.get(key)
            keep = isinstance(inherited, dict) and not value.get("_delete_")
            stated = {name: item for name, item in value.items() if name != "_delete_"}
            value = _merge(merged[key] if keep else {}, stated)
        merged[key] = value
    return merged
