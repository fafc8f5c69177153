from dataclasses import replace

import pytest
import torch

from mmvis import MmvisError
from mmvis.ops import health
from mmvis.ops.device import Compute
from mmvis.ops.health import Gpu, Machine, diagnose

V100, A40, H200 = Gpu("V100", 70, 16), Gpu("A40", 86, 48), Gpu("H200", 90, 141)
WELL = Machine(
    "580.1", [H200], "13.0", ["sm_75", "sm_80", "sm_90", "compute_100"], True, True, 2**33
)


@pytest.mark.parametrize("gpu", [H200, A40, Gpu("newer", 130, 8)])
def test_a_sound_machine(gpu):
    assert diagnose(replace(WELL, gpus=[gpu]), 4) == []


@pytest.mark.parametrize(
    ("changes", "remedy", "fatal"),
    [
        ({"gpus": [V100]}, "no code for the V100 (sm_70)", True),
        ({"gpus": [V100], "driver": "535.1", "usable": False}, "whl/cu126", True),
        ({"driver": "535.1", "usable": False}, "too old for this torch's CUDA 13.0", True),
        ({"torch_cuda": None, "torch_architectures": [], "usable": False}, "CPUs alone", True),
        ({"usable": False}, "CUDA_VISIBLE_DEVICES", True),
        ({"gpus": [], "usable": False, "cluster": True}, "login node", False),
        ({"cache_writable": False}, "MMVIS_CACHE", False),
        ({"shared_memory": 2**26}, "--shm-size", False),
    ],
)
def test_each_fault_has_its_remedy(changes, remedy, fatal):
    (fault,) = diagnose(replace(WELL, **changes), 4)
    assert remedy in fault.message and fault.fatal == fatal


def test_a_laptop_with_windows_goes_on_beside_its_gpu(monkeypatch):
    monkeypatch.setattr("sys.platform", "win32")
    (fault,) = diagnose(replace(WELL, torch_cuda=None, torch_architectures=[], usable=False), 1)
    assert "H200 stays idle" in fault.message and not fault.fatal


def test_a_laptop_is_not_taken_for_a_login_node(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert diagnose(replace(health.describe_machine(), gpus=[]), 1) == []
    (tmp_path / "sbatch").touch(0o755)
    assert "login node" in diagnose(replace(health.describe_machine(), gpus=[]), 1)[0].message


def test_a_gpu_that_torch_cannot_see_stops_training_and_the_doctor(mmvis, tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text(
        '#!/bin/sh\ncase $1 in *driver*) echo 470.1 ;; *) echo "Tesla V100, 7.0, 16384" ;; esac'
    )
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    status, report, _ = mmvis("doctor")
    assert status == 1 and "Tesla V100, sm_70, 16 GiB" in report and "Fault: " in report
    status, _, log = mmvis("train", "masktrack_tiny_shapes", "--work_dir", tmp_path)
    assert status == 1 and 'To use the CPU, set CUDA_VISIBLE_DEVICES=""' in log
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    status, report, _ = mmvis("doctor")
    assert status == 0 and "runs on the CPU" in report


def test_auto_is_fp16_on_a_gpu_without_bf16(monkeypatch):
    answers = {
        "is_available": True,
        "is_bf16_supported": False,
        "current_device": 0,
        "get_device_name": "V100",
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    assert Compute.choose("auto").dtype == torch.float16
    with pytest.raises(MmvisError, match="V100 has no bf16"):
        Compute.choose("bf16")
