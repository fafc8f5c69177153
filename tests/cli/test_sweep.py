"""Sweeps of train, finetune and submit. tests/schedulers/ runs one under real schedulers."""

import os
import re
import shlex
import shutil
import signal
import time
import zipfile
from pathlib import Path

import pytest

from mmvis import load_config
from mmvis.cli import main
from mmvis.config.sweep import combinations, folder_of
from tests.cluster.test_submit import ODD, executable
from tests.support import DEFAULT, ROOT, TINY, edit_json, metrics, read_json, start_mmvis
from tests.sweeps import latex_rows, rows_of_runs, trained_config


@pytest.fixture
def started(tmp_path, monkeypatch):
    """Lists the folders of a sweep's runs. To save time they run in this process, without plots."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    folders = []

    def spawn(argv, gpus, on_signal):
        folders.append(argv[-1].removeprefix("--work-dir="))
        return main(argv)

    monkeypatch.setattr("mmvis.cli.sweep.spawn", spawn)
    return folders


def test_the_manuals_sweep_is_killed_goes_on_and_gives_a_table(mmvis, own_shapes, started):
    page = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/youtube-vis.md").read_text(), re.S))
    page = page.replace("\\\n", "").replace(DEFAULT, trained_config(Path(), "data"))
    split, train, compare, test = (shlex.split(line)[1:] for line in page.splitlines())
    shutil.copy("data/valid.json", "data/instances_val_sub_GT.json")
    edit_json(Path("data/valid.json"), lambda content: content.pop("annotations"))
    shutil.copy("data/valid.json", "data/test.json")
    shutil.copytree("data/valid", "data/test")

    first, second = (Path(f"work_dirs/rates/optimizer.lr={x}/seed=0") for x in (0.0025, 0.005))
    assert mmvis(*train[:2], "--sweep", "optimizer.lr=25e-4", *train[-2:])[0] == 0
    process = start_mmvis(*train, start_new_session=True)
    while not (second / "latest.pth").exists():  # The run is saved, but not yet scored.
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    before = metrics(first), metrics(second)
    status, _, log = mmvis(*train)
    assert status == 0 and log.endswith("mmvis compare work_dirs/rates\n")
    assert (metrics(first), metrics(second)) == before  # with their times, so none was repeated

    status, table, log = mmvis(*compare)
    assert status == 0 and "WARNING" not in log
    assert latex_rows(table) == rows_of_runs(Path("work_dirs/rates"), (0.0025, 0.005), (0, 1, 2))

    assert mmvis(*test)[0] == 0
    assert zipfile.ZipFile("submission/results.zip").namelist() == ["results.json"]
    assert mmvis(*split)[0] == 0
    assert mmvis(*test[:3], "--cfg-options", "data_root=data/held_out")[0] == 0
    assert "The held-out sets differ" in mmvis(*compare)[2]


def test_a_failed_run_spares_the_others_and_a_restart_takes_all(
    mmvis, shapes, started, monkeypatch
):
    config = trained_config(Path(), shapes)
    command = ("finetune", shapes, "--config", config, "--steps", 1, "--work-dir", "w", "--sweep")
    values = "data.pairs_per_step=4,8"
    Path("w/data.pairs_per_step=8/seed=0/epoch_1.pth").parent.mkdir(parents=True)
    Path("w/data.pairs_per_step=8/seed=0/epoch_1.pth").write_bytes(b"")
    status, out, log = mmvis(*command, values, "--seeds", 0, 1)
    assert (status, out.count("AP per class")) == (1, 3)
    assert log.endswith("tries them again:\n  w/data.pairs_per_step=8/seed=0\n")
    assert [line.split()[:2] for line in mmvis("compare", "w")[1].splitlines()[-2:]] == [
        ["4", "2"],
        ["8", "1"],
    ]

    monkeypatch.setattr("mmvis.cli.sweep.spawn", lambda *_: 75)
    status, _, log = mmvis(*command, values, "--seeds", 0, 1, "--restart")
    assert status == 75 and "stopped at run 1 of 4" in log
    assert (
        not list(Path("w").glob("*/*/*.pth")) and len(list(Path("w").glob("*/*/previous_1"))) == 4
    )


def test_a_signal_stops_the_sweep_even_if_its_run_finishes(mmvis, shapes, tmp_path, monkeypatch):
    executable(tmp_path / "python", f"trap : TERM; echo >> {tmp_path}/calls; sleep 0.5; kill $PPID")
    monkeypatch.setattr("sys.executable", str(tmp_path / "python"))
    flags = ["--work-dir", tmp_path, "--cfg-options", f"data_root={shapes}"]
    assert mmvis("train", TINY, "--seeds", 0, 1, *flags)[0] == 75
    assert (tmp_path / "calls").read_text() == "\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--sweep total_epoch=1,2", "Did you mean total_epochs?"),
        ("--sweep optimizer.type=SGD,Adamm", "Adamm"),
        ("--sweep test_cfg.tracker={'_delete_':1,'type':'absent:Tracker'}", "absent"),
        ("--sweep model.mask_head.type=mmvis:MaskHead,mmvis:MaskHaed", "MaskHaed"),
        ("--sweep data.train.augmentations=[],[{'type':'absent:Blur'}]", "absent"),
        ("--sweep load_from=None,absent.pth", "no file absent.pth"),
        ("--sweep data_root=data/shapes,nowhere", "no annotation file"),
        ("--sweep optimizer.lr=0.01,1e-2", "scored alike"),
        ("--sweep log_config.interval=1,2", "scored alike"),
        ("--sweep data.test.size_divisor=32,64", "scored alike"),
        ("--sweep max_steps=1,2 --steps 3", "scored alike"),
        ("--seeds 1 1", "scored alike"),
        ("--seeds 1 2 --seed 3", "Give it once"),
        ("--sweep max_steps=1,2 --cfg-options max_steps=3", "Give it once"),
        ("--sweep max_steps=1, 2", "lacks a key or a value"),
        ("--sweep lr_config.step=[1,2],[3", "Close its brackets"),
    ],
)
def test_a_fault_is_told_before_any_run(mmvis, shapes, started, flags, message):
    Path("data").mkdir()
    Path("data/shapes").symlink_to(shapes)
    status, _, log = mmvis("train", TINY, *flags.split())
    assert (status, started) == (1, []) and message in log


def test_a_fault_of_the_data_is_told_once(mmvis, own_shapes, started, capsys):
    shutil.rmtree(own_shapes / "train")
    with pytest.raises(SystemExit, match="1"):
        mmvis("train", TINY, "--seeds", 1, 2, "--cfg-options", f"data_root={own_shapes}")
    assert capsys.readouterr().err.count("No video folder") == len(started) == 1


def test_values_are_split_outside_brackets_and_name_their_folders():
    values = ["[1,2]", "(1, [2,3])", "{'a':1,'b':2}", "'x,y'", "x_y", "../it's", "é" * 99, "è" * 99]
    runs = combinations(["k=" + ",".join(values)])
    assert runs == [(f"k={value}",) for value in values]
    names = {str(folder_of(run)) for run in runs}
    assert len(names) == len(runs) and all(re.fullmatch(r"k=[\w.-]{,70}", x, re.A) for x in names)
    assert folder_of(["b=1e-2", "a=(1,2)"]) == folder_of(["a=[1, 2]", "b=0.01", "seed=3"])


def test_submit_checks_all_runs_before_it_queues_each(mmvis, shapes, tmp_path, monkeypatch):
    executable(tmp_path / "sbatch", "touch queued; echo Submitted batch job 7")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    (tmp_path / ODD).symlink_to(shapes)
    command = ("submit", TINY, "--site", "slurm", "--seeds", 4, 5, "--sweep")
    assert mmvis(*command, f"data_root={ODD!r},nowhere", "--steps", 9)[0] == 1
    assert not list(tmp_path.glob("work_dirs/**/job"))  # So other settings are not refused next.
    assert mmvis(*command, f"data_root={ODD!r}")[:2] == (0, "Submitted batch job 7\n" * 2)
    jobs = sorted(path.parent for path in tmp_path.glob("work_dirs/**/queued"))
    assert [read_json(job / "config.json")["seed"] for job in jobs] == [4, 5]
    for job in jobs:
        config = load_config(job / "config.json")
        assert job.parent.samefile(config.work_dir) and config.data.test.ann_file.startswith(ODD)
        assert "$(touch" not in (job / "train.sh").read_text()
