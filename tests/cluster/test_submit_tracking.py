"""Jobs that track videos, with a stand-in for the scheduler."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.cluster.test_submit import ODD, executable, queue  # noqa: F401
from tests.inference.support import random_checkpoint, rows_of
from tests.support import ONE_CORE, write_video


@pytest.fixture
def submit(mmvis, queue):  # noqa: F811
    write_video(Path(ODD, "a.mkv"), [np.zeros((32, 48, 3), np.uint8)] * 2)
    random_checkpoint(Path("w.pth"), ["cat", "dog"])

    def run(*flags, words=()):
        track = ("--track", ODD, "--model", "w.pth", "--out", "o", "--max-objects", 3, *words)
        return mmvis("submit", "--site", "slurm", "--resource", "1gpu", *flags, *track)

    return run


def test_a_batch_is_checked_now_and_tracked_in_its_job(submit):
    assert "Did you mean dog?" in submit(words=["--classes", "dgo"])[2]
    status, script, _ = submit("--dry-run", words=["--restart"])
    assert status == 0 and "--restart" not in script and not Path("o").exists()
    assert submit()[:2] == (0, "Submitted batch job 7\n")
    subprocess.run(["bash", "track.sh"], cwd="o/job", env=os.environ | ONE_CORE, check=True)
    assert [row["status"] for row in rows_of(Path("o"), "videos.csv")] == ["done"]
    assert "--stride: was 1, is now 2" in submit(words=["--stride", 2])[2]
    assert Path("queue").read_text() == "track.sh\n"
    with pytest.raises(SystemExit):
        submit("--validate")


@pytest.mark.parametrize(("status", "runs"), [(75, 2), (1, 1), (0, 1)])
def test_only_an_unfinished_batch_goes_on(submit, tmp_path, monkeypatch, status, runs):
    executable(python := tmp_path / "python", f"echo >> {tmp_path}/runs; exit {status}")
    monkeypatch.setattr(sys, "executable", str(python))
    assert submit()[0] == 0
    subprocess.run(["bash", "track.sh"], cwd="o/job", env=os.environ | {"SLURM_JOB_ID": "7"})
    assert Path("queue").read_text().count("track.sh") == runs
    Path("runs").unlink()
    assert submit("--jobs", 2)[0] == 0
    for _ in range(2):
        subprocess.run(["bash", "track.sh"], cwd="o/job")
    assert Path("runs").read_text().count("\n") == runs
