import pickle
import sys
import types

import numpy as np
import pytest
import torch

from mmvis import MmvisError
from mmvis.checkpoint.containers import DamagedFile, read_container, write_container
from mmvis.checkpoint.weights import read_weights
from tests.checkpoint.foreign import state_dict

each_format = pytest.mark.parametrize("zipped", [True, False])


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return exec, (f"open({str(self.path)!r}, 'w').close()",)


@each_format
def test_code_in_a_file_never_runs(tmp_path, zipped):
    path, mark = tmp_path / "a.pth", tmp_path / "mark"
    content = {"meta": Touch(mark), "state_dict": {"a": torch.ones(2)}}
    torch.save(content, path, _use_new_zipfile_serialization=zipped)
    assert read_container(path)["state_dict"]["a"].tolist() == [1, 1]
    (tmp_path / "b.pth").write_bytes(pickle.dumps(Touch(mark)))
    with pytest.raises(MmvisError):
        read_container(tmp_path / "b.pth")
    assert not mark.exists()

    torch.load(path, weights_only=False)
    assert mark.exists()  # So the file is what the test takes it for.


@each_format
def test_metadata_opens_without_its_packages(tmp_path, zipped):
    module = types.ModuleType("mmengine")
    module.ConfigDict = type("ConfigDict", (dict,), {"__module__": "mmengine"})
    module.HistoryBuffer = type("HistoryBuffer", (), {"__module__": "mmengine"})
    history = module.HistoryBuffer()
    history.values = np.arange(5.0)
    meta = {"dataset_meta": module.ConfigDict(classes=("a", "b")), "seed": np.int64(3), "set": {1}}
    content = {"meta": meta, "message_hub": [history], "state_dict": state_dict("mmtracking", 2)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "mmengine", module)
        torch.save(content, tmp_path / "a.pth", _use_new_zipfile_serialization=zipped)
    weights = read_weights(tmp_path / "a.pth")
    assert weights.classes == ["a", "b"]
    assert weights.tensors["box_head.classifier.bias"].tolist() == [1, 2, 0]


@pytest.mark.parametrize(
    ("name", "legacy"), [("a.pth", False), ("a.pth", True), ("a.safetensors", False)]
)
def test_cut_off_files(tmp_path, name, legacy):
    path = tmp_path / name
    write_container(path, {"meta": {"a": 1}, "state_dict": {"a": torch.ones(9000)}}, legacy)
    assert read_container(path)["meta"] == {"a": 1}
    whole = path.read_bytes()
    for length in (0, 5, 200, len(whole) // 2, len(whole) - 30):
        path.write_bytes(whole[:length])
        with pytest.raises(DamagedFile, match=name):
            read_container(path)


def test_one_flipped_bit_is_noticed(tmp_path):
    write_container(tmp_path / "a.pth", {"state_dict": {"a": torch.ones(9000)}})
    content = bytearray((tmp_path / "a.pth").read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / "a.pth").write_bytes(content)
    with pytest.raises(DamagedFile):
        read_container(tmp_path / "a.pth")


@pytest.mark.parametrize("name", ["a.pth", "a.safetensors"])
def test_a_full_disk_leaves_the_earlier_file(tmp_path, name, full_disk):
    write_container(tmp_path / name, {"state_dict": {"a": torch.ones(1)}})
    full_disk(name)
    with pytest.raises(MmvisError, match=f"{name}: No space left on device. Free some space"):
        write_container(tmp_path / name, {"state_dict": {"a": torch.ones(90000)}})
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert len(read_container(tmp_path / name)["state_dict"]["a"]) == 1


def test_a_newer_format_is_refused(tmp_path):
    torch.save({"format": "mmvis", "version": 99}, tmp_path / "a.pth")
    with pytest.raises(MmvisError, match="format version 99.*Upgrade"):
        read_weights(tmp_path / "a.pth")
