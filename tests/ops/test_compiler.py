import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

from mmvis.base.errors import MmvisError
from mmvis.ops import compiler
from tests.support import ROOT

needs_nvrtc = pytest.mark.skipif(not find_spec("cuda"), reason="this torch has no CUDA packages")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MMVIS_CACHE", str(tmp_path))


@needs_nvrtc
def test_compile_sh_builds_every_kernel(tmp_path):
    chosen = {"TORCH_CUDA_ARCH_LIST": "7.5;9.0+PTX", "PYTHON": sys.executable}
    subprocess.run(["bash", ROOT / "compile.sh"], env=os.environ | chosen, check=True)
    built = {tuple(path.name.split("-")[::2]) for path in (tmp_path / "kernels").iterdir()}
    sources = (
        "activate",
        "assign",
        "detect",
        "fold",
        "layer_norm",
        "nms",
        "normalise",
        "paste",
        "planes",
        "rectified_dot",
        "resize",
        "roi_align",
        "sampling",
    )
    assert built == {(source, target) for source in sources for target in ("sm_75", "sm_90")}


@needs_nvrtc
def test_the_cache_is_used_and_a_damaged_entry_is_rebuilt(monkeypatch):
    code = compiler.binary("nms", "sm_90")
    assert code.startswith(b"\x7fELF")
    path = compiler.cache_path("nms", "sm_90")
    path.write_bytes(path.read_bytes()[:-100])
    assert compiler.binary("nms", "sm_90") == code
    monkeypatch.delattr(compiler, "_compile")
    assert compiler.binary("nms", "sm_90") == code


@needs_nvrtc
def test_a_cache_that_cannot_be_written_only_warns(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MMVIS_CACHE", str(tmp_path / "file"))
    assert compiler.binary("nms", "sm_90")
    assert "Set MMVIS_CACHE" in caplog.text


@needs_nvrtc
def test_an_unknown_architecture_is_explained():
    with pytest.raises(MmvisError, match="cannot compile nms.cu for sm_10"):
        compiler.binary("nms", "sm_10")


def test_a_missing_nvrtc_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    with pytest.raises(MmvisError, match="CUDA wheels of torch"):
        compiler.binary("nms", "sm_90")
