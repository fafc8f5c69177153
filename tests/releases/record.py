"""Stores what this version promises: its interface, some files of its making, and its results.

Run `python -m tests.releases.record` once for each release. To try that out, give it a new folder,
and name the same one in MMVIS_RELEASE for the tests.
"""

import argparse
import dataclasses
import inspect
import json
import os
import shutil
import sys
import tarfile
import tempfile
from contextlib import chdir
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import UnionType
from typing import get_args

import mmvis
from mmvis.base.paths import CONFIGS
from mmvis.cli import COMMANDS
from mmvis.config import Config, original
from mmvis.config.convert import fields_of, is_section
from mmvis.config.schema import ImageNormConfig
from mmvis.data.shapes import generate
from tests.releases import files, outcomes
from tests.support import ROOT

_PROPERTIES = property, cached_property
ARCHIVE = "files.tar.xz"
RELEASES = sorted(Path(__file__).parent.glob("[0-9]*"))
if trial := os.environ.get("MMVIS_RELEASE"):
    RELEASES.append(Path(trial).absolute())


def interface():
    """A line for each public name, argument, flag, shipped config and config key."""
    for name in mmvis.__all__:
        yield from _members(f"mmvis.{name}", getattr(mmvis, name))
    for command in COMMANDS:
        parser = argparse.ArgumentParser(add_help=False)
        import_module(f"mmvis.cli.{command}").configure(parser)
        for action in parser._actions:
            flags = [flag for flag, own in parser._option_string_actions.items() if own is action]
            for flag in flags or [action.dest]:
                yield f"mmvis {command} {flag}"
    yield from (f"configs/{path.name}" for path in sorted(CONFIGS.glob("*.py")))
    yield from _keys("", Config)
    yield from (*original.FIXED, *original.IGNORED, *original.REPEATED, *original.MOVED)
    for split in ("val", "test"):
        yield from _keys(f"data.{split}.img_norm_cfg.", ImageNormConfig)


def _members(name, value):
    yield name
    if inspect.isfunction(value):
        arguments = inspect.signature(value).parameters
        yield from (f"{name}({own})" for own in arguments if own != "self")
    elif inspect.isclass(value):
        if dataclasses.is_dataclass(value):
            yield from (f"{name}.{field.name}" for field in dataclasses.fields(value))
        for key, member in vars(value).items():
            if key[0] != "_" and (inspect.isfunction(member) or isinstance(member, _PROPERTIES)):
                yield from _members(f"{name}.{key}", member)


def _keys(key, hint):
    for kind in get_args(hint) if isinstance(hint, UnionType) else [hint]:
        for name, field in fields_of(kind).items() if is_section(kind) else []:
            yield key + name
            yield from _keys(f"{key}{name}.", field.type)


def record(folder):
    # Stored files name the place where they were made, so it must tell nothing of this machine.
    with tempfile.TemporaryDirectory(prefix="mmvis-", dir="/tmp") as scratch:
        made, draft = Path(scratch, "made"), Path(scratch, "release")
        made.mkdir()
        draft.mkdir()
        with chdir(made):
            files.make_models()
            files.make_the_rest()
        with chdir(shutil.copytree(made, Path(scratch, "copy"), symlinks=True)):
            found = _outcomes()
        _pack(made, draft / ARCHIVE)
        (draft / "interface.txt").write_text("".join(f"{line}\n" for line in interface()))
        (draft / "outcomes.json").write_text(json.dumps(found, indent=1) + "\n")
        shutil.copytree(draft, folder)


def _outcomes():
    generate(Path("shapes"), train=3, valid=2)
    found = {"continued": outcomes.continued_curve(), "table": outcomes.table()}
    found["queries table"] = outcomes.table("queries.safetensors")
    for recipe in outcomes.RECIPES:
        found[f"{recipe} curve"] = outcomes.loss_curve(recipe, "shapes")
        found[f"{recipe} results"] = outcomes.results(recipe, "shapes")
    return found


def _pack(made, archive):
    """Less the logs and plots, which nothing reads."""

    def anonymous(entry):
        if entry.name.endswith((".log", "/curves.png", "/plots")):
            return None
        content = (made / entry.name).read_bytes() if entry.isfile() else entry.linkname.encode()
        for place in (ROOT, sys.prefix, sys.base_prefix, Path.home()):
            assert os.fsencode(f"{place}/") not in content, f"{entry.name} names {place}"
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry

    with tarfile.open(archive, "w:xz") as file:
        file.add(made, ".", filter=anonymous)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    own = Path(__file__).with_name(mmvis.__version__)
    parser.add_argument("folder", type=Path, nargs="?", default=own)
    if (folder := parser.parse_args().folder.absolute()).exists():
        parser.error(f"{folder} exists. Raise the version first, or name a new folder.")
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # The tests repeat all of it on a CPU.
    sys.argv = ["mmvis"]  # for run.json
    record(folder)
