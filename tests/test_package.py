import ast
import os
import shutil
import subprocess
import sys
from graphlib import TopologicalSorter
from itertools import accumulate

import pytest

import mmvis
from tests.support import ROOT, TINY

LAYERS = (
    "base", "masks", "structures", "config", "distributed", "drawing", "video", "formats", "labels",
    "ops", "data", "model", "checkpoint", "evaluation", "tracking", "measures", "prompts",
    "inference", "training", "pipelines", "editor", "cluster", "cli",
)  # fmt: skip
WITHOUT_TORCH = (
    "base", "masks", "structures", "config", "drawing", "video", "formats", "labels", "evaluation",
    "tracking", "measures",
)  # fmt: skip
PACKAGE = ROOT / "mmvis"


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def import_graph():
    """What each module imports, wherever in it the statement stands."""
    paths = {module_name(path): path for path in PACKAGE.glob("*/**/*.py")}
    graph = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                graph[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                if node.module == "mmvis":  # Its lazy names would hide the layer they come from.
                    assert [alias.name for alias in node.names] == ["__version__"], path
                whole = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[name] |= {found if found in paths else node.module for found in whole}
    return graph


def test_every_file_is_in_a_layer():
    assert {path.parent.name for path in PACKAGE.glob("*/*.py")} == set(LAYERS)
    assert {path.name for path in PACKAGE.glob("*.py")} == {"__init__.py", "__main__.py"}


def test_imports_run_one_way_at_every_depth():
    graph = import_graph()
    for name, imported in graph.items():
        later = LAYERS[LAYERS.index(name.split(".")[1]) + 1 :]
        ours = {other for other in imported if other.startswith("mmvis.")}
        assert not {other for other in ours if other.split(".")[1] in later}, name
    TopologicalSorter(graph).prepare()  # Within a layer, too, nothing may run in a circle.

    siblings = TopologicalSorter()  # Nor may it between the files and folders of any one folder.
    for name, imported in graph.items():
        for other in imported & graph.keys():
            paths = (accumulate(x.split("."), "{}.{}".format) for x in (name, other))
            if parting := [pair for pair in zip(*paths, strict=False) if pair[0] != pair[1]]:
                siblings.add(*parting[0])
    siblings.prepare()


def test_labels_and_scores_need_no_torch():
    names = [name for name in import_graph() if name.split(".")[1] in WITHOUT_TORCH]
    names = [x for x in names if not x.endswith((".reid", ".appearance", ".second_pass"))]  # train
    script = f"import sys; sys.modules['torch'] = None; import {', '.join(names)}"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


def test_training_imports_no_table_library_and_nothing_of_track_or_measure(shapes, tmp_path):
    script = f"""
import runpy, sys
sys.argv = ["", "{TINY}", "--steps", "1", "--validate", "--cfg-options", "data_root={shapes}"]
try:
    runpy.run_path({str(ROOT / "tools/train.py")!r})
finally:
    print(*sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    unwanted = (
        "pandas", "pyarrow", "mmvis.base.tables", "mmvis.formats.store",
        "mmvis.measures", "mmvis.prompts", "mmvis.pipelines", "mmvis.editor",
        "mmvis.formats.clips", "mmvis.formats.cvat",
    )  # fmt: skip
    assert "mmvis.training.validation" in printed.split()
    assert not [name for name in printed.split() if name.startswith(unwanted)]


def test_the_public_names_exist():
    assert all(callable(getattr(mmvis, name)) for name in mmvis.__all__)
    assert set(dir(mmvis)) == set(mmvis.__all__)
    with pytest.raises(AttributeError):
        _ = mmvis.absent


def test_a_wheel_trains_and_tests_elsewhere_without_cuda_packages(shapes, tmp_path):
    in_use = ".*", "__pycache__", "build"  # Other processes may be writing there.
    ignored = shutil.ignore_patterns(*in_use, "work_dirs", "shapes", "tests", "*.egg-info")
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT,
        source,
        ignore=lambda folder, names: {*ignored(folder, names), *["data"] * (folder == str(ROOT))},
    )
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", source], check=True)
    shutil.unpack_archive(next((source / "dist").glob("*.whl")), site, "zip")
    page = "mmvis/editor/page"
    assert sorted(os.listdir(site / page)) == sorted(os.listdir(ROOT / page))  # noqa: PTH208
    script = f"""
import sys
sys.modules["cuda"] = None
from mmvis.cli import main
from mmvis.base.paths import CSRC
assert str(CSRC).startswith({str(site)!r}) and (CSRC / "numbers.cuh").exists()
options = ["--cfg-options", "data_root={shapes}", "total_epochs=1"]
assert main(["train", "{TINY}", *options]) == 0
assert main(["test", "{TINY}", "work_dirs/{TINY}/latest.pth", *options]) == 0
"""
    environment = os.environ | {"PYTHONPATH": str(site), "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "work_dirs" / TINY / "results.zip").exists()
