"""Writes run.json: the resolved config, with all else that it takes to repeat a run."""

import json
import logging
import platform
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, distributions, version
from pathlib import Path

from mmvis import __version__
from mmvis.base.errors import listing
from mmvis.base.files import sha256_of, write_json
from mmvis.checkpoint.native import Meta
from mmvis.config import Config
from mmvis.config.sections import plugins_in
from mmvis.ops.device import Compute

log = logging.getLogger(__name__)

_PACKAGES = ("torch", "torchvision", "numpy", "opencv-python-headless", "timm")


def describe_run(path: Path, config: Config, meta: Meta, compute: Compute) -> None:
    """Writes run.json, and warns if a plug-in's code has changed since the run's last start."""
    versions = {"mmvis": __version__, "python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    modules = [name.partition(":")[0] for name in plugins_in(config)]
    modules = [name for name in modules if name in sys.modules]  # A split may not be read.
    code = {name: revision(name) | {"sha256": sha256_of(_file_of(name))} for name in modules}
    if meta.progress.iter:
        _warn_of_edits(path, code)
    description = {
        "command": sys.argv,
        "versions": versions,
        "code": {"mmvis": revision("mmvis")} | code,
        "device": str(compute),
        "classes": meta.classes,
        "geometry": meta.geometry,
        "data_checksums": meta.data_checksums,
        "step_pairs": meta.step_pairs,
        "config": meta.config,
    }
    write_json(path, description)


def _file_of(module: str) -> Path:
    return Path(sys.modules[module].__file__ or "")


def _warn_of_edits(earlier: Path, code: Mapping[str, Mapping[str, object]]) -> None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        before = json.loads(earlier.read_bytes())["code"]
        if edited := [name for name in code if code[name]["sha256"] != before[name]["sha256"]]:
            log.warning(
                "%s has changed since this run's last start, and the run goes on with the new "
                "code. To begin again, add --restart.",
                listing(edited),
            )


def revision(module: str) -> dict[str, object]:
    """Returns an imported module's commit and whether it is modified, each None if unknown."""
    file = _file_of(module)

    def git(*arguments: str) -> subprocess.CompletedProcess[bytes]:
        command = ["git", "--no-optional-locks", *arguments]
        return subprocess.run(command, cwd=file.parent, capture_output=True)

    with suppress(OSError):
        head = git("rev-parse", "--verify", "HEAD")
        # An environment often lies within some checkout, which ignores it.
        if not head.returncode and "site-packages" not in file.parts:
            tracked = not git("ls-files", "--error-unmatch", "--", file.name).returncode
            changed = git("status", "--porcelain", "--untracked-files=no").stdout
            return {
                "commit": head.stdout.decode().strip(),
                "modified": bool(changed) or not tracked,
            }
    return {"commit": _installed_commit(module.partition(".")[0]), "modified": None}


def _installed_commit(package: str) -> str | None:
    """Returns the commit that pip noted, if it installed the package from a git URL."""
    for installed in distributions():
        origin = json.loads(installed.read_text("direct_url.json") or "{}")
        commit = origin.get("vcs_info", {}).get("commit_id")
        # Only now its files: listing those of every package takes up to a second.
        if commit and package in {x.parts[0].removesuffix(".py") for x in installed.files or []}:
            return commit
    return None
