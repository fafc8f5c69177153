"""Real ranks under real launchers, against one process."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.support import (
    ONE_CORE,
    ROOT,
    TINY,
    copy_first_epoch,
    metrics,
    read_json,
    run_forked,
    start_mmvis,
    write_json,
)

SGD = "optimizer={'_delete_': True, 'type': 'SGD', 'lr': 0.01, 'momentum': 0.9}"
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--rdzv-backend=c10d"]
TORCHRUN += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "--no-python"]
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
LAUNCHERS = {
    "torchrun": [*TORCHRUN, "--nproc-per-node=2"],
    "mpirun": [*MPIRUN, "-np", "2", "-map-by", "ppr:2:node"],
}


def options(data, *more):
    low_bar = "test_cfg.rcnn.score_thr=0.01"
    return ["--cfg-options", f"data_root={data}", "seed=1", "total_epochs=2", SGD, low_bar, *more]


def finish(process, status=0):
    output = process.communicate(timeout=300)[0]
    assert process.returncode == status, output
    assert "Traceback" not in output
    return output


def assert_same_weights(a, b, tolerance=1e-5):
    ours, theirs = (torch.load(path / "latest.pth")["state_dict"] for path in (a, b))
    torch.testing.assert_close(ours, theirs, atol=tolerance, rtol=0)


@pytest.fixture(scope="module")
def alone(shapes, tmp_path_factory):
    """One process that accumulates two batches a step."""
    work_dir = tmp_path_factory.mktemp("alone")
    both = options(shapes, f"work_dir={work_dir}", "data.pairs_per_step=8")
    output = run_forked("train", TINY, "--validate", *both)
    assert "8 pairs (4 a batch x 1 rank x 2 accumulated)" in output
    run_forked("test", TINY, work_dir / "latest.pth", *both)
    return work_dir


@pytest.mark.parametrize("name", LAUNCHERS)
def test_two_ranks_match_one_process(name, alone, shapes, tmp_path):
    if name == "mpirun" and not shutil.which("mpirun"):
        pytest.skip("needs Open MPI")
    given, launcher = options(shapes, f"work_dir={tmp_path}"), LAUNCHERS[name]
    output = finish(start_mmvis("train", TINY, "--validate", *given, launcher=launcher))
    assert output.count("8 pairs (4 a batch x 2 ranks x 1 accumulated)") == 1
    assert_same_weights(tmp_path, alone)
    for mode, key in (("train", "loss"), ("val", "AP50")):
        ours, theirs = ([record[key] for record in metrics(x, mode)] for x in (tmp_path, alone))
        assert ours and ours == pytest.approx(theirs, abs=1e-5)

    given += ["--out", tmp_path / "results.json"]
    output = finish(start_mmvis("test", TINY, alone / "latest.pth", *given, launcher=launcher))
    assert output.count("AP per class") == 1
    assert read_json(tmp_path / "results.json") == read_json(alone / "results.json") != []
    assert not list(tmp_path.glob(".address*"))


def test_more_ranks_than_videos(alone, own_shapes, tmp_path):
    data = read_json(own_shapes / "valid.json")
    write_json(own_shapes / "valid.json", data | {"videos": data["videos"][:1], "annotations": []})
    given = [*options(own_shapes), "--out", tmp_path / "results.json"]
    finish(start_mmvis("test", TINY, alone / "latest.pth", "--gpus", 2, *given))
    expected = [track for track in read_json(alone / "results.json") if track["video_id"] == 1]
    assert read_json(tmp_path / "results.json") == expected


@pytest.mark.skipif(sys.platform != "linux", reason="finds the ranks in /proc")
def test_one_ranks_signal_stops_all_and_a_dead_rank_ends_the_job(shapes, tmp_path):
    def interrupt(number, victim=1):
        process = start_mmvis("train", TINY, "--gpus", 2, *given)
        assert any("Finished epoch" in line for line in process.stdout)
        children = Path("/proc").glob("[0-9]*/stat")
        ranks = sorted(int(path.parent.name) for path in children if parent(path) == process.pid)
        os.kill([*ranks, process.pid][victim], number)
        return process

    def parent(stat):
        try:
            return int(stat.read_text().rpartition(")")[2].split()[1])
        except OSError:
            return None

    given = options(shapes, f"work_dir={tmp_path}", "total_epochs=100")
    assert finish(interrupt(signal.SIGUSR1), 75).count("Stopped by SIGUSR1") == 1
    assert torch.load(tmp_path / "latest.pth")["meta"]["progress"]["iter"] == len(metrics(tmp_path))
    output = finish(interrupt(signal.SIGKILL), 1)
    assert "Rank 0 of 2 has lost another rank" in output
    assert "Rank 1 was ended by SIGKILL" in output
    assert "Stopped by the end of the process" in finish(interrupt(signal.SIGKILL, victim=-1), -9)


def test_a_run_goes_on_with_another_number_of_gpus(alone, shapes, tmp_path):
    copy_first_epoch(alone, tmp_path)
    given = options(shapes, f"work_dir={tmp_path}", "data.pairs_per_step=8")
    environment = os.environ | ONE_CORE | {"PYTHON": sys.executable}
    subprocess.run([ROOT / "tools/dist_train.sh", TINY, "2", *given], env=environment, check=True)
    assert (tmp_path / "epoch_2.pth").exists()
    assert_same_weights(tmp_path, alone)


def test_a_fault_that_all_ranks_meet_is_reported_once(tmp_path):
    output = finish(
        start_mmvis("train", TINY, "--gpus", 2, *options("absent", f"work_dir={tmp_path}")), 1
    )
    assert output.count("error:") == output.count("There is no annotation file") == 1


def test_two_launches_at_once_and_the_doctors_all_reduce(tmp_path):
    for process in [start_mmvis("doctor", "--gpus", 2, cwd=tmp_path) for _ in range(2)]:
        assert "All-reduce of 2 ranks   ok" in finish(process)


@pytest.mark.gpu
def test_graphed_steps_under_nccl_and_on_gloo_ranks_that_meet_different_shapes(shapes, tmp_path):
    def start(name, *flags, more=(), launcher=()):
        sizes = "data.train.img_scale=[(64,64),(330,330)]"
        given = options(shapes, f"work_dir={tmp_path / name}", sizes, "data.imgs_per_gpu=1", *more)
        given += ["data.pairs_per_step=2", "precision=fp32", "total_epochs=1"]
        return start_mmvis("train", TINY, *flags, *given, launcher=launcher, gpu=True)

    runs = [
        start("alone"),
        start("nccl", launcher=[*TORCHRUN, "--nproc-per-node=1"]),
        start("gloo", "--gpus", 2, more=["dist_params.backend=gloo"]),
    ]
    doctor = start_mmvis(
        "doctor", launcher=[*TORCHRUN, "--nproc-per-node=1"], gpu=True, cwd=tmp_path
    )
    for process in runs:
        assert "Training on the CPU" not in finish(process)
    assert finish(doctor).count(" ok\n") == 7
    for name in ("nccl", "gloo"):
        assert_same_weights(tmp_path / name, tmp_path / "alone", 1e-4)
