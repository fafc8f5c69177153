import pytest
import torch
import torch.nn.functional as F

from mmvis.cluster import doctor
from mmvis.ops.health import Gpu, Machine
from tests.support import compute_on, on_each_device

TRAINING = ["Convolution training", "Attention training"]


@on_each_device
@pytest.mark.parametrize("title", doctor.TRIALS)
def test_a_sound_machine_passes(device, title):
    dtypes = [torch.bfloat16, torch.float16] if device == "cuda" else [torch.float32]
    for dtype in dtypes:
        assert doctor.TRIALS[title](compute_on(device, dtype))


def test_a_fault_that_only_half_precision_has_is_found(mmvis, monkeypatch):
    def attention(query, *rest, real=F.scaled_dot_product_attention):
        if query.dtype == torch.bfloat16:
            raise RuntimeError("no kernel image is available")
        return real(query, *rest)

    def convolution(*arguments, real=F.conv2d):
        result = real(*arguments)
        return 1.2 * result if result.dtype == torch.bfloat16 else result

    def choose(precision, on_cpu=False):
        return compute_on("cpu", torch.bfloat16 if precision == "auto" else torch.float32)

    machine = Machine("580.1", [Gpu("A40", 86, 48)], "13.0", ["sm_80"], True, True, None)
    monkeypatch.setattr(doctor, "describe_machine", lambda: machine)
    monkeypatch.setattr(doctor.Compute, "choose", choose)
    assert mmvis("doctor")[0] == 0
    monkeypatch.setattr(F, "scaled_dot_product_attention", attention)
    monkeypatch.setattr(F, "conv2d", convolution)
    status, report, _ = mmvis("doctor")
    failed = [line[:24].strip() for line in report.splitlines() if line.endswith("FAILED")]
    assert status == 1 and failed == TRAINING
    assert "no kernel image" in report and "precision=fp32" in report


@pytest.mark.gpu
def test_the_trials_take_cudnns_fused_convolutions_and_graphs(monkeypatch):
    called = []

    def watch(owner, name):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: (called.append(name), real(*given))[1])

    watch(torch, "cudnn_convolution_relu")
    watch(torch, "cudnn_convolution_add_relu")
    watch(torch.cuda.CUDAGraph, "replay")
    assert all(doctor.TRIALS[title](compute_on("cuda", torch.float16)) for title in TRAINING)
    assert len(set(called)) == 3 and called.count("replay") == 2
