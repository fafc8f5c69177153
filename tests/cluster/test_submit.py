"""Job scripts, with stand-ins for the scheduler. tests/schedulers/ runs real ones."""

import os
import subprocess
import sys

import pytest

from mmvis import load_config
from mmvis.cluster import scripts
from mmvis.cluster.sites import load_site, make_request
from tests.support import ROOT, TINY

ODD = 'it\'s "odd" $(touch spoilt) `x`\n#$ -l y'


def executable(path, text):
    path.write_text(f"#!/bin/bash\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def queue(tmp_path, monkeypatch):
    """Puts an sbatch on the PATH that notes its arguments in the returned file."""
    executable(tmp_path / "sbatch", f'echo "$@" >> {tmp_path}/queue; echo Submitted batch job 7')
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "queue"


@pytest.fixture
def submit(mmvis, shapes, queue):
    def run(*flags, options=()):
        given = ["--cfg-options", f"data_root={shapes}", "work_dir=run", *options]
        return mmvis("submit", TINY, *flags, *given)

    return run


@pytest.mark.parametrize(
    ("site", "lines"),
    [
        (
            "abci-v100",
            [
                "#$ -l rt_F=2",
                "#$ -l h_rt=1:30:00",
                "-np 8 ",
                "ppr:4:node",
                "qsub -g gaa1 -hold_jid",
            ],
        ),
        ("abci3", ["#PBS -P gaa1", "#PBS -q rt_HF", "select=2:mpiprocs=8", "afterany:$PBS_JOBID"]),
        ("reedbush", ["#PBS -W group_list=gaa1", "walltime=1:30:00", "ppr:2:node"]),
        ("slurm", ["#SBATCH --account=gaa1", "--nodes=2", "--ntasks-per-node=4", "{ srun "]),
    ],
)
def test_a_dry_run_prints_a_short_script_and_writes_nothing(submit, tmp_path, site, lines):
    status, script, _ = submit(
        "--site", site, "--group", "gaa1", "--nodes", 2, "--time", "1:30:00", "--dry-run"
    )
    assert status == 0
    assert all(line in script for line in lines) and script.count("\n") < 45
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    assert not (tmp_path / "run").exists() and not (tmp_path / "queue").exists()


def test_odd_paths_stay_text_through_a_whole_job(submit, queue, tmp_path):
    flags = ("--site", "slurm", "--resource", "1gpu", "--stage", "--work_dir", ODD)
    assert submit(*flags, options=["total_epochs=1"])[:2] == (0, "Submitted batch job 7\n")
    job = tmp_path / ODD / "job"
    assert "--account" not in (job / "train.sh").read_text()
    assert "\n#$" not in (job / "train.sh").read_text()
    assert load_config(job / "config.json").work_dir == ODD
    subprocess.run(
        ["bash", "train.sh"], cwd=job, env=os.environ | {"TMPDIR": str(tmp_path)}, check=True
    )
    assert (tmp_path / ODD / "results.zip").exists()
    assert len(list(tmp_path.glob("mmvis-*/*/*.jpg"))) == 24
    assert queue.read_text() == "train.sh\n"
    assert not list(tmp_path.rglob("spoilt"))


@pytest.mark.parametrize(
    ("training", "seconds", "status", "successor"),
    [
        ("exit 75", 99, 0, "train.sh"),
        ("kill -USR1 $PPID; exit 75", 99, 0, "train.sh"),
        ("kill -TERM $PPID; exit 75", 99, 75, None),
        ("exit 1", 99, 1, None),
        ("kill -KILL $$", 99, 137, None),
        ("sleep 2", 2, 0, "test.sh"),
    ],
)
def test_what_follows_a_job(queue, tmp_path, monkeypatch, training, seconds, status, successor):
    executable(tmp_path / "python", training)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    request = make_request(load_site("slurm"), None, None, 1, seconds)
    script = scripts.train_script(request, tmp_path, validate=False, stage=False)
    done = subprocess.run(["bash", "-c", script], env=os.environ | {"SLURM_JOB_ID": "7"})
    assert done.returncode == status
    queued = queue.read_text() if queue.exists() else None
    assert queued == (successor and f"--dependency=afterany:7 {successor}\n")


def test_mpi_is_loaded_only_for_several_nodes(tmp_path):
    for nodes in (1, 2):
        request = make_request(load_site("abci3"), "g", None, nodes, 60)
        assert ("hpcx" in scripts.test_script(request, tmp_path)) == (nodes == 2)


@pytest.mark.parametrize(
    ("site", "answer", "wait"),
    [
        ("slurm", "Submitted batch job $n", "--dependency=afterany:{}"),
        ("abci3", "$n.pbs1", "-W depend=afterany:{}.pbs1"),
        ("abci-v100", 'Your job $n (\\"mmvis\\") has been submitted', "-g g -hold_jid {}"),
    ],
)
def test_chained_jobs_wait_each_for_the_last(submit, queue, monkeypatch, site, answer, wait):
    monkeypatch.setattr("mmvis.cluster.submit.missing_code", lambda *_: None)
    for name in ("sbatch", "qsub"):
        text = f'echo "$@" >> {queue}; n=4$(grep -c . {queue}); echo "{answer}"'
        executable(queue.with_name(name), text)
    assert submit("--site", site, "--group", "g", "--jobs", 3)[0] == 0
    assert queue.read_text().splitlines()[1:] == [f"{wait.format(n)} train.sh" for n in (41, 42)]


@pytest.mark.parametrize(
    ("endings", "calls"),
    [
        (["exit 75", "exit 0", "exit 0"], "train train test"),
        (["exit 75", "exit 1"], "train train"),
        (["kill -TERM $PPID; exit 75"], "train"),
    ],
)
def test_chained_jobs_stop_once_the_run_is_over(queue, tmp_path, monkeypatch, endings, calls):
    cases = "".join(f"{number}) {ending};; " for number, ending in enumerate(endings, 1))
    executable(tmp_path / "python", f"echo $3 >> calls; case $(grep -c . calls) in {cases} esac")
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    request = make_request(load_site("slurm"), None, None, 1, 99)
    (tmp_path / "test.sh").write_text(scripts.test_script(request, tmp_path))
    script = scripts.train_script(request, tmp_path, validate=False, stage=False, chained=True)
    for _ in range(4):
        subprocess.run(["bash", "-c", script])
    assert (tmp_path / "calls").read_text().split() == calls.split()
    assert not queue.exists()


def test_an_edited_script_is_moved_aside(submit, tmp_path):
    submit("--site", "slurm")
    assert submit("--site", "slurm")[0] == 0
    with (tmp_path / "run/job/train.sh").open("a") as script:
        script.write("# mine")
    assert "Moved the earlier train.sh to" in submit("--site", "slurm")[2]
    assert (tmp_path / "run/job/previous_1/train.sh").read_text().endswith("# mine")


def test_a_limit_that_allows_no_progress_is_a_failure(mmvis, shapes, tmp_path):
    flags = (
        "--time_limit",
        "0:00:01",
        "--work_dir",
        tmp_path,
        "--cfg-options",
        f"data_root={shapes}",
    )
    status, _, log = mmvis("train", TINY, *flags)
    assert status == 1 and "before any progress" in log


@pytest.mark.parametrize(
    ("flags", "options", "message"),
    [
        ("--site abci", [], "Did you mean abci3?"),
        ("--site abci3", [], "--group"),
        ("--site abci3 --group a;b", [], "not a group's name"),
        ("--site abci3 --group g --resource rt_HG --nodes 2", [], "has 1 node"),
        ("--site abci3 --group g --time 200:00:00", [], "allows 168 hours"),
        ("--site slurm --time 4", [], "Write H:MM:SS"),
        ("--site reedbush --group g --stage", [], "no local disk"),
        ("--site slurm", ["data.test.ann_file=typo.json"], "no annotation file"),
        ("--site slurm", ["data_root=caf\udce9"], r"caf\xe9"),
        ("--site slurm", ["load_from=typo.pth"], "no file typo.pth"),
        ("--site slurm", ["data.pairs_per_step=8"], "not a multiple of 16"),
    ],
)
def test_faults_are_met_before_queueing(submit, queue, flags, options, message):
    status, _, log = submit(*flags.split(), options=options)
    assert status == 1 and message in log
    assert not queue.exists()


def test_a_queued_job_keeps_its_settings(submit, tmp_path):
    submit("--site", "slurm")
    first = (tmp_path / "run/job/config.json").read_text()
    assert submit("--site", "slurm")[0] == 0
    status, _, log = submit("--site", "slurm", options=["optimizer.lr=0.5"])
    assert status == 1 and "optimizer.lr: was 0.001, is now 0.5" in log
    assert (tmp_path / "run/job/config.json").read_text() == first
    assert submit("--site", "slurm", "--restart", options=["optimizer.lr=0.5"])[0] == 0


def test_a_torch_without_code_for_the_nodes_is_refused(submit, monkeypatch):
    monkeypatch.setattr("torch._C._cuda_getArchFlags", lambda: "sm_75 sm_90", raising=False)
    status, _, log = submit("--site", "abci-v100", "--group", "g")
    assert status == 1 and "whl/cu126" in log


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names of any bytes")
def test_a_printed_script_names_a_folder_that_is_not_utf8(submit, tmp_path, monkeypatch):
    (folder := tmp_path / "caf\udce9 é").mkdir()
    monkeypatch.chdir(folder)
    executable(folder / "python", "touch ran; exit 1")
    monkeypatch.setattr(sys, "executable", str(folder / "python"))
    subprocess.run(["bash"], input=submit("--site", "slurm", "--dry-run")[1].encode(), cwd=tmp_path)
    assert (folder / "ran").exists()


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_job_finds_the_downloads_and_modules_that_submit_found(tmp_path, nodes):
    executable(tmp_path / "python", 'echo "$HF_HUB_CACHE $MMVIS_CACHE $PYTHONPATH"')
    executable(tmp_path / "srun", 'shift 2; env -i "$@"')  # As mpirun does, it hands nothing on.
    writing = (
        "import pathlib, sys; from mmvis.cluster import scripts, sites; sys.executable = './python'"
        f"\nrequest = sites.make_request(sites.load_site('slurm'), None, None, {nodes}, 60)"
        "\nprint(scripts.test_script(request, pathlib.Path()))"
    )
    given = {"HF_HOME": "models", "MMVIS_CACHE": "cache", "PYTHONPATH": str(ROOT)}
    script = subprocess.check_output([sys.executable, "-c", writing], cwd=tmp_path, env=given)
    seen = subprocess.check_output(["bash"], input=script, env={"PATH": f"{tmp_path}:{os.defpath}"})
    assert seen.decode() == f"{tmp_path}/models/hub {tmp_path}/cache {ROOT}\n"
