import ast
import os
import shutil
import subprocess
import sys

import pytest

import mmvis
from tests.support import ROOT, TINY

LAYERS = [
    "config",
    "distributed",
    "drawing",
    "ops",
    "data",
    "model",
    "checkpoint",
    "evaluation",
    "inference",
    "training",
    "cluster",
    "cli",
]


def test_imports_run_one_way():
    for path in (ROOT / "mmvis").glob("*/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("mmvis."):
                part = node.module.split(".")[1]
                assert part not in LAYERS[LAYERS.index(path.parent.name) + 1 :], path


def test_the_public_names_exist():
    assert all(callable(getattr(mmvis, name)) for name in mmvis.__all__)
    with pytest.raises(AttributeError):
        _ = mmvis.absent


def test_a_wheel_trains_and_tests_elsewhere_without_cuda_packages(shapes, tmp_path):
    ignored = shutil.ignore_patterns(".*", "work_dirs", "shapes", "tests", "build", "*.egg-info")
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT,
        source,
        ignore=lambda folder, names: {*ignored(folder, names), *["data"] * (folder == str(ROOT))},
    )
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", source], check=True)
    shutil.unpack_archive(next((source / "dist").glob("*.whl")), site, "zip")
    script = f"""
import sys
sys.modules["cuda"] = None
from mmvis.cli import main
from mmvis.paths import CSRC
assert str(CSRC).startswith({str(site)!r}) and (CSRC / "numbers.cuh").exists()
options = ["--cfg-options", "data_root={shapes}", "total_epochs=1"]
assert main(["train", "{TINY}", *options]) == 0
assert main(["test", "{TINY}", "work_dirs/{TINY}/latest.pth", *options]) == 0
"""
    environment = os.environ | {"PYTHONPATH": str(site), "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "work_dirs" / TINY / "results.zip").exists()
