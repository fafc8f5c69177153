import errno
import logging
import os
import signal
import subprocess
import sys

import pytest

from mmvis.base.errors import MmvisError
from mmvis.base.files import write_error
from mmvis.base.outputs import claim, new_folder
from tests.support import ROOT, not_on_windows


def write(folder, content, **options):
    with claim(folder, ["a.json"], **options) as outputs:
        outputs.write("a.json", content)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_what_a_run_changes_is_moved_to_one_folder_and_the_log_says_where(tmp_path, caplog):
    caplog.set_level(logging.INFO, "mmvis")
    for name in "abcd":
        (tmp_path / name).write_bytes(b"mine")
    with claim(tmp_path, list("abcde")) as outputs:
        outputs.write("a", b"ours")
        outputs.write("b", b"mine")
        outputs.write("c", b"")
        outputs.discard("d")
        outputs.discard("e")
    assert names(tmp_path) == ["a", "b", "c", "previous_1"]
    assert {x.name: x.read_bytes() for x in (tmp_path / "previous_1").iterdir()} == dict.fromkeys(
        "acd", b"mine"
    )
    assert (tmp_path / "a").read_bytes() == b"ours"
    assert caplog.messages == [f"Moved the earlier a, c, d to {tmp_path / 'previous_1'}"]


def test_a_folder_is_moved_whole_if_anything_in_it_differs(tmp_path):
    def draw(content):
        with claim(tmp_path, ["0"]) as outputs, outputs.writing("0") as folder:
            folder.mkdir()
            (folder / "1.png").write_bytes(content)

    draw(b"a")
    draw(b"a")
    assert names(tmp_path) == ["0"]
    draw(b"b")
    (tmp_path / "0/notes.txt").touch()
    draw(b"b")
    assert (tmp_path / "previous_1/0/1.png").read_bytes() == b"a"
    assert names(tmp_path / "previous_2/0") == ["1.png", "notes.txt"]
    assert names(tmp_path / "0") == ["1.png"]


@not_on_windows
def test_an_input_is_refused_under_any_name_and_within_a_folder(tmp_path):
    (tmp_path / "out/frames").mkdir(parents=True)
    (frame := tmp_path / "out/frames/1.png").touch()
    (tmp_path / "link.png").symlink_to(frame)
    for given in (frame, tmp_path / "link.png", tmp_path / "out/../out/frames"):
        refusal = pytest.raises(MmvisError, match="frames is an input")
        with refusal, claim(tmp_path / "out", ["a.json", "frames"], inputs=[given]):
            pass
    write(tmp_path / "out", b"beside it", inputs=[frame, tmp_path / "absent"])
    write(tmp_path / "out", b"beside it", inputs=[frame, tmp_path / "absent"])
    assert names(tmp_path / "out") == ["a.json", "frames"]


@not_on_windows
@pytest.mark.parametrize("make", [lambda x: os.mkfifo(x), lambda x: x.symlink_to(__file__)])
def test_a_link_or_a_device_is_refused(tmp_path, make):
    make(tmp_path / "a.json")
    with pytest.raises(MmvisError, match="is a link or a device"):
        write(tmp_path, b"")
    assert names(tmp_path) == ["a.json"]


@pytest.mark.parametrize("enter", [new_folder, lambda path: claim(path, ["a.json"])])
def test_a_failure_leaves_none_of_the_folders_that_were_made(tmp_path, enter):
    (tmp_path / "empty").mkdir()
    with pytest.raises(KeyError), enter(tmp_path / "empty/a/b/c"):
        raise KeyError
    assert list(tmp_path.rglob("*")) == [tmp_path / "empty"]


def test_a_new_folder_takes_the_place_of_an_empty_one(tmp_path):
    (tmp_path / "data").mkdir()
    with new_folder(tmp_path / "data") as (draft, _):
        (draft / "whole").touch()
    assert names(tmp_path) == ["data"] and names(tmp_path / "data") == ["whole"]


def test_one_run_at_a_time_writes_a_name(tmp_path):
    with claim(tmp_path, ["a.json"]):
        with pytest.raises(MmvisError, match=rf"Another run \(process {os.getpid()} on"):
            write(tmp_path, b"second")
        with claim(tmp_path, ["b.json"]) as other:
            other.write("b.json", b"beside it")
    write(tmp_path, b"afterwards")
    assert names(tmp_path) == ["a.json", "b.json"]


@not_on_windows
def test_a_file_system_without_locks_gets_a_warning(tmp_path, monkeypatch, caplog):
    def flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", flock)
    write(tmp_path, b"first")
    assert (tmp_path / "a.json").read_bytes() == b"first" and "cannot be locked" in caplog.text
    assert names(tmp_path) == ["a.json"]


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_full_disk_names_the_output_and_leaves_nothing(tmp_path, wrapped):
    full = OSError(errno.ENOSPC, "No space left on device")
    with pytest.raises(MmvisError) as caught, new_folder(tmp_path / "data") as (draft, _):
        (draft / "labels.json").touch()
        raise write_error(draft, full) if wrapped else full
    assert f"Cannot write {tmp_path / 'data'}: No space" in str(caught.value)
    assert names(tmp_path) == []


@not_on_windows
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_scratch_goes_at_a_signal_or_at_the_next_run(tmp_path, name):
    number = signal.Signals[name]
    script = f"""
import os, sys, time
from pathlib import Path
from mmvis.base.outputs import new_folder
with new_folder(Path({str(tmp_path / "data")!r})) as (draft, scratch):
    (draft / "half").touch()
    if not os.fork():  # a worker that outlives its parent
        print(flush=True)
        sys.stdin.read()
        os._exit(0)
    time.sleep(60)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, **pipes) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait() == -number
        assert bool(names(tmp_path)) == (number == signal.SIGKILL)
        with new_folder(tmp_path / "data") as (draft, _):
            (draft / "whole").touch()
    assert names(tmp_path) == ["data"] and names(tmp_path / "data") == ["whole"]
    with pytest.raises(MmvisError, match="exists"), new_folder(tmp_path / "data"):
        pass
