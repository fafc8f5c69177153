"""Whole runs under real schedulers. `make test-schedulers` runs these; `make test` does not."""

import sys
from types import SimpleNamespace

import pytest
import torch

from mmvis.base.paths import CONFIGS
from tests.schedulers.daemons import shell, start_grid_engine, start_slurm, wait_until
from tests.support import ONE_CORE, ROOT, TINY, metrics, read_json, start_mmvis
from tests.sweeps import latex_rows, rows_of_runs, trained_config

SCHEDULERS = {
    "grid-engine": SimpleNamespace(
        start=start_grid_engine, queue="qstat", cancel="qdel -u root", logs="mmvis.o*"
    ),
    "slurm": SimpleNamespace(
        start=start_slurm, queue="squeue -h", cancel="scancel --me", logs="slurm-*.out"
    ),
}


@pytest.fixture(scope="module")
def daemons(tmp_path_factory):
    return {name: s.start(tmp_path_factory.mktemp(name)) for name, s in SCHEDULERS.items()}


@pytest.fixture
def cluster(request, daemons, monkeypatch):
    scheduler = SCHEDULERS[request.param]
    for name, value in (daemons[request.param] | ONE_CORE).items():
        monkeypatch.setenv(name, value)
    scheduler.wait = lambda: wait_until(lambda: not shell(scheduler.queue, {}), 1200)
    return scheduler


def mmvis(*arguments):
    process = start_mmvis(*arguments)
    output = process.communicate()[0]
    assert process.returncode == 0, output
    return output


def settings(data, work_dir, epochs):
    options = [f"data_root={data}", f"total_epochs={epochs}", "lr_config.step=[999]"]
    return [TINY, "--seed", "1", "--work_dir", str(work_dir), "--cfg-options", *options]


@pytest.fixture(scope="module")
def uninterrupted(shapes, tmp_path_factory):
    """A run that trains for about 130 seconds, which no two jobs of a minute can do."""
    work_dir = tmp_path_factory.mktemp("whole")
    mmvis("train", *settings(shapes, work_dir, 10))
    epochs = round(10 * 130 / sum(record["time"] for record in metrics(work_dir)))
    mmvis("train", *settings(shapes, work_dir, epochs))
    return work_dir, epochs


def site_of(cluster, tmp_path):
    """Slurm, or abci-v100 as a user would adapt it: these nodes have no V100 and no modules."""
    if cluster.queue != "qstat":
        return ["--site", "slurm", "--resource", "1gpu"]
    lines = (CONFIGS / "sites/abci-v100.toml").read_text().replace(", architecture = 70", "")
    path = tmp_path / "site.toml"
    path.write_text("\n".join(line for line in lines.splitlines() if not line.startswith("setup")))
    return ["--site", path, "--group", "gaa1", "--resource", "rt_G.small"]


@pytest.mark.parametrize("cluster", SCHEDULERS, indirect=True)
def test_a_run_spans_jobs_and_ends_with_results(cluster, uninterrupted, shapes, tmp_path):
    (whole, epochs), work_dir = uninterrupted, tmp_path / "it's a run"
    site = site_of(cluster, tmp_path)
    mmvis("submit", *settings(shapes, work_dir, epochs), *site, "--time", "0:01:00")
    cluster.wait()
    logs = [path.read_text() for path in (work_dir / "job").glob(cluster.logs)]
    print(f"{len(logs)} jobs for {len(metrics(work_dir))} steps")
    assert sum("Training on" in log for log in logs) >= 3, logs
    ours, theirs = (torch.load(x / "latest.pth")["state_dict"] for x in (work_dir, whole))
    torch.testing.assert_close(ours, theirs, atol=0, rtol=0)
    assert read_json(work_dir / "results.json")
    assert sum("AP per class" in log for log in logs) == 1


@pytest.mark.parametrize("cluster", ["slurm"], indirect=True)
def test_a_cancelled_job_saves_and_has_no_successor(cluster, shapes, tmp_path):
    mmvis("submit", *settings(shapes, tmp_path, 999), "--site", "slurm", "--resource", "2gpu")
    wait_until((tmp_path / "epoch_1.pth").exists, 120)
    shell(cluster.cancel, {})
    cluster.wait()
    (log,) = (tmp_path / "job").glob(cluster.logs)
    assert "x 2 ranks" in log.read_text() and "Stopped by SIGTERM" in log.read_text()


@pytest.mark.parametrize("cluster", ["slurm"], indirect=True)
def test_two_ranks_under_srun_match_one_process(cluster, shapes, tmp_path):
    both = ("data.pairs_per_step=8",)
    launcher = ["srun", "--ntasks=2", "--wait=60"]
    process = start_mmvis("train", *settings(shapes, tmp_path / "a", 1), *both, launcher=launcher)
    assert "x 2 ranks" in process.communicate()[0] and process.returncode == 0
    mmvis("train", *settings(shapes, tmp_path / "b", 1), *both)
    ours, theirs = (torch.load(tmp_path / x / "latest.pth")["state_dict"] for x in "ab")
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)


@pytest.mark.parametrize("cluster", ["grid-engine"], indirect=True)
def test_the_plain_scripts(cluster, shapes, tmp_path, monkeypatch):
    for name, value in {"PYTHON": sys.executable, "GPUS": "1", "LIMIT": "0:00:22"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tools").symlink_to(ROOT / "tools")
    shell(f"qsub -g gaa1 tools/qsub_train.sh {' '.join(settings(shapes, 'run', 20))} --restart", {})
    cluster.wait()
    (log,) = tmp_path.glob("qsub_train.sh.o*")
    assert "Stopped by the time limit" in log.read_text() and "Finished: " in log.read_text()
    options = f"--out r.json --cfg-options data_root={shapes}"
    shell(f"qsub -g gaa1 tools/qsub_test.sh {TINY} run/latest.pth {options}", {})
    cluster.wait()
    assert (tmp_path / "r.zip").exists()


@pytest.mark.parametrize("cluster", SCHEDULERS, indirect=True)
def test_a_sweep_is_cancelled_goes_on_and_gives_a_table(cluster, shapes, tmp_path):
    config, folder = trained_config(tmp_path, shapes), tmp_path / "it's a sweep"
    sweep = ["--seeds", 0, 1, 2, "--sweep", "optimizer.lr=0.0025,0.005", "--work_dir", folder]
    mmvis("submit", config, *sweep, *site_of(cluster, tmp_path))
    wait_until(lambda: any(folder.glob("*/*/latest.pth")), 300)
    shell(cluster.cancel, {})
    cluster.wait()
    assert len(list(folder.glob("*/*/final_scores.json"))) < 6
    mmvis("submit", config, *sweep, *site_of(cluster, tmp_path))
    cluster.wait()
    mmvis("compare", folder, "--out", tmp_path)
    table = (tmp_path / "groups.tex").read_text()
    assert latex_rows(table) == rows_of_runs(folder, (0.0025, 0.005), (0, 1, 2))
