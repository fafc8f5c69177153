"""Two ranks against one that accumulates: over NCCL on one GPU or two, and over gloo on CPUs."""

import multiprocessing
import signal
import sys
from itertools import accumulate, pairwise

import pytest
import torch

from tests.distributed.watched import start_ranks
from tests.support import metrics

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback device")

STEPS = 8


@pytest.fixture(scope="module", params=["gloo", pytest.param("nccl", marks=pytest.mark.gpu)])
def backend(request):
    return request.param


@pytest.fixture(scope="module")
def start(backend, shapes):
    largest = 330 if backend == "nccl" else 200
    options = [
        f"data_root={shapes}",
        f"data.train.img_scale=[(64,64),({largest},{largest})]",
        "data.imgs_per_gpu=1",
        "data.pairs_per_step=2",
        "data.val.img_scale=(64,64)",
        "optimizer={'_delete_': True, 'type': 'SGD', 'lr': 0.01, 'momentum': 0.9}",
        "test_cfg.rcnn={'score_thr': 0.01, 'max_per_img': 3}",
        "precision=fp32",
        "seed=1",
        f"max_steps={STEPS}",
    ]
    return lambda count, work_dir, *more, fault=None: start_ranks(
        count, backend, work_dir, [*options, *more], fault
    )


@pytest.fixture(autouse=True)
def no_rank_is_left():
    before = multiprocessing.active_children()
    yield
    for process in set(multiprocessing.active_children()) - set(before):
        process.kill()


@pytest.fixture(scope="module")
def alone(start, tmp_path_factory):
    work_dir = tmp_path_factory.mktemp("alone") / "run"
    return work_dir, start(1, work_dir)[0].wait()


def assert_same_run(ours, theirs):
    for key in ("step", "loss", "grad_norm"):
        a, b = ([record[key] for record in metrics(path)] for path in (ours, theirs))
        assert len(a) == STEPS and a == pytest.approx(b, rel=1e-3)
    a, b = (torch.load(path / "latest.pth")["state_dict"] for path in (ours, theirs))
    torch.testing.assert_close(a, b, atol=1e-5, rtol=0)


def test_ranks_with_different_shapes_train_and_validate_as_one(backend, start, alone, tmp_path):
    first, second = (rank.wait() for rank in start(2, tmp_path / "run"))
    assert first.notes("shapes") != second.notes("shapes")
    assert set(first.notes("backend")) == {backend}
    if backend == "nccl":
        assert min(first.notes("buckets")) > 3
        # At some steps, one rank records a graph while the other replays one.
        assert first.notes("graphs") != second.notes("graphs")
        assert all(1 < rank.notes("graphs")[-1] < STEPS for rank in (first, second))
    assert_same_run(tmp_path / "run", alone[0])

    assert [record["step"] for record in metrics(tmp_path / "run", "val")] == [STEPS]
    best = first.notes("best")[0]  # of each video, which the ranks tracked one each
    assert len(best) == 2 and best == pytest.approx(alone[1].notes("best")[0], rel=1e-2)


def test_one_ranks_overflow_in_fp16_makes_both_skip_the_step(start, tmp_path):
    short = ["max_steps=5", "data.train.img_scale=(64,64)"]
    ranks = start(2, tmp_path / "run", "precision=fp16", *short, fault=(3, "overflow"))
    first, second = (rank.wait() for rank in ranks)
    skipped = [record["skipped"] for record in metrics(tmp_path / "run")]
    assert skipped[2] and not all(skipped[3:])
    scales = [4096 / 2**skips for skips in accumulate(skipped)]
    assert first.notes("loss_scale") == second.notes("loss_scale") == scales
    weights = first.notes("weights")
    assert weights == second.notes("weights")
    assert [a == b for a, b in pairwise(weights)] == skipped[1:]


def test_a_signal_to_one_rank_stops_both_and_the_run_goes_on(start, alone, tmp_path):
    first, _ = (rank.wait(75) for rank in start(2, tmp_path / "run", fault=(3, "SIGUSR1")))
    assert "Stopped by SIGUSR1 after step 3" in first.output
    first, _ = (rank.wait() for rank in start(2, tmp_path / "run"))
    assert len(first.notes("shapes")) == STEPS - 3
    assert_same_run(tmp_path / "run", alone[0])


@pytest.mark.parametrize("fault", ["SIGKILL", "memory"])
def test_a_rank_ends_with_a_message_when_the_other_fails_before_its_all_reduce(
    start, tmp_path, fault
):
    first, second = start(2, tmp_path / "run", fault=(3, fault))
    if fault == "SIGKILL":
        second.wait(-signal.SIGKILL)
    else:
        assert "error: The GPU is out of memory" in second.wait(1).output
    assert "error: Rank 0 of 2 has lost another rank" in first.wait(1).output


def test_a_step_that_one_rank_never_took_is_not_saved(start, tmp_path):
    first, _ = start(2, tmp_path / "run", "max_steps=3", fault=(3, "SIGKILL"))
    # Rank 0 waits for the device in order to save, so NCCL's watchdog may be the one to end it.
    output = first.wait(1, -signal.SIGABRT).output
    assert "has lost another rank" in output or "ncclRemoteError" in output
    assert not list(tmp_path.glob("run/*.pth"))
