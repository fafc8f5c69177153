"""Models by name, from a stand-in for the hub."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from torchvision.models.detection import MaskRCNN_ResNet50_FPN_Weights

from mmvis import MmvisError
from mmvis.checkpoint import sources
from mmvis.checkpoint.published import DEFAULT_MODEL, MODELS
from mmvis.checkpoint.sources import fetch
from tests.hub import stand_in_hub
from tests.support import ROOT

SMALL = "tue-mps/videomt-dinov2-small-ytvis2019"
FILES = {"model.safetensors": b"weights", "config.json": b"{}"}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with stand_in_hub(tmp_path, monkeypatch) as server:
        server.repositories[SMALL] = FILES
        yield server


def beside(path):
    return {file.name: file.read_bytes() for file in path.parent.iterdir()}


def test_a_name_is_fetched_once_with_its_config(hub, mmvis):
    status, out, _ = mmvis("fetch")
    path = Path(out.strip())
    assert status == 0 and beside(path) == FILES
    hub.requests.clear()
    assert fetch(DEFAULT_MODEL) == fetch(f"hf://{SMALL}") == path and not hub.requests
    path.with_name("config.json").unlink()  # as if another program had fetched the weights alone
    assert beside(fetch(DEFAULT_MODEL)) == FILES
    assert not [path for method, path in hub.requests if method == "GET" and "model" in path]


def test_other_repositories(hub):
    hub.repositories["owner/net"] = {"pytorch_model.bin": b"main", "runs/a.pth": b"a"}
    assert fetch("hf://owner/net").read_bytes() == b"main"
    assert fetch("hf://owner/net/runs/a.pth").read_bytes() == b"a"
    with pytest.raises(MmvisError, match="404.* fetch .*owner/other/resolve/main/model"):
        fetch("hf://owner/other")
    with pytest.raises(MmvisError, match="is no repository"):
        fetch("hf://../..")


def test_the_advice_without_a_network_works(hub, mmvis, monkeypatch):
    hub.shutdown()
    hub.server_close()
    monkeypatch.setattr("time.sleep", lambda _: None)  # between the client's attempts
    status, _, log = mmvis("fetch", DEFAULT_MODEL)
    message = log.splitlines()[-1]
    assert status == 1 and "refused" in message
    folder = Path(re.search(r"into the folder (.*)\. On a cluster", message)[1])
    folder.mkdir(parents=True)
    for name in re.findall(rf"https://huggingface.co/{SMALL}/resolve/main/(\S+)", message):
        assert mmvis("fetch", DEFAULT_MODEL)[0] == 1
        (folder / name).write_bytes(FILES[name])
    assert beside(fetch(DEFAULT_MODEL)) == FILES


def test_names_and_the_users_own_files(hub, mmvis, monkeypatch):
    monkeypatch.setattr(sources, "_download", str)
    with pytest.raises(MmvisError, match="Did you mean ytvis2019-base?"):
        fetch("ytvis19-base")
    assert "Did you mean ovis-large?" in mmvis("fetch", "ovis_large")[2]
    Path("coco").mkdir()  # a data set
    assert fetch("coco") == MaskRCNN_ResNet50_FPN_Weights.COCO_V1.url
    Path("coco/latest.pth").touch()
    with pytest.raises(MmvisError, match="Did you mean coco/latest.pth?"):
        fetch("coco")
    Path(DEFAULT_MODEL).touch()
    assert fetch(DEFAULT_MODEL) == Path(DEFAULT_MODEL)


def test_the_list_needs_no_torch_and_agrees_with_torchvision():
    script = "import sys; sys.modules['torch'] = None; import mmvis.cli as c; c.main(['models'])"
    text = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert all(f"\n{name} " in text for name in MODELS) and "giant_panda" in text
    theirs = MaskRCNN_ResNet50_FPN_Weights.COCO_V1.meta
    assert MODELS["coco"].ap == theirs["_metrics"]["COCO-val2017"]["mask_map"]
    assert MODELS["coco"].parameters == round(theirs["num_params"] / 1e6)


def test_a_snapshot_with_one_file_of_weights_is_taken(tmp_path):
    with pytest.raises(MmvisError, match="without a file of weights"):
        fetch(str(tmp_path))
    (tmp_path / "blob").touch()
    (tmp_path / "a.pth").symlink_to("blob")
    assert fetch(str(tmp_path)) == tmp_path / "a.pth"
    (tmp_path / "b.pth").touch()
    with pytest.raises(MmvisError, match="several files of weights: a.pth, b.pth"):
        fetch(str(tmp_path))
    (tmp_path / "pytorch_model.bin").touch()
    assert fetch(str(tmp_path)) == tmp_path / "pytorch_model.bin"
