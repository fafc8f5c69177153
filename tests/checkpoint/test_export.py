"""Files for sharing name no path, and so no user or host."""

import sys

import pytest
import torch

from mmvis import load_model
from mmvis.config.sharing import without_paths
from tests.inference.support import make_private, random_checkpoint
from tests.support import ROOT


@pytest.mark.parametrize("name", ["a.safetensors", "a.pth", "a.pth --original"])
def test_exported_weights_hold_no_path(mmvis, tmp_path, name):
    (folder := tmp_path / "secret").mkdir()
    checkpoint = make_private(random_checkpoint(folder / "latest.pth", ["a"]))
    name, *flags = name.split()
    assert mmvis("export", checkpoint, folder / name, *flags)[0] == 0
    content = (folder / name).read_bytes()
    assert not [x for x in ("secret", ROOT, sys.prefix) if str(x).encode() in content]
    if not flags:
        ours, theirs = (load_model(x, device="cpu").config for x in (folder / name, checkpoint))
        assert ours.test_cfg == theirs.test_cfg and ours.optimizer == theirs.optimizer
        assert ours.data.test.scales == theirs.data.test.scales
    assert "secret" in str(torch.load(checkpoint)["meta"])


def test_paths_among_a_parts_options_are_emptied_and_named(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ann/maps").mkdir(parents=True)
    paths = ["/home/ann/a", "~ann", "../ann", "ann/maps", "https://ann:key@host/a"]
    options = {"files": paths, "share": "1/2", "ann_file": "ann", "width": 3}
    part = {"type": "mine.heads:Head", "options": options}
    shared = without_paths({"model": {"neck": part}})["model"]["neck"]
    assert shared == part | {"options": options | {"files": [""] * 5}}
    assert "model.neck.options.files is a path" in caplog.text
