import os
from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest

from mmvis.base.names import as_text, file_names_for, frame_numbers, in_frame_order, path_of
from tests.support import not_on_windows


@pytest.mark.parametrize(
    ("names", "files"),
    [
        ("con|AUX.1|nul .a|Com3|control|com", "con_|AUX_.1|nul_ .a|Com3_|control|com"),
        ("day 1.|a:b?|..|" + "x" * 119 + " y", "day 1_|a_b_|__|" + "x" * 119 + "_"),
        ("caf\u00e9|cafe\u0301|CAF\u00c9", "caf\u00e9|cafe\u0301_2|CAF\u00c9_3"),
    ],
)
def test_file_names_suit_windows_and_macos_too(names, files):
    assert file_names_for(names.split("|")) == file_names_for(files.split("|")) == files.split("|")


@pytest.mark.parametrize(
    "path",
    [PurePosixPath("/a b/é#1"), *map(PureWindowsPath, (r"C:\a b\é#1", r"\\server\share\é"))],
)
def test_a_stored_uri_gives_its_path_back(path):
    assert path_of(path.as_uri(), "") == Path(path.as_posix())


@not_on_windows
def test_names_that_are_not_utf8_become_distinct_text():
    names = [os.fsdecode(name) for name in (b"caf\xe9", b"caf\xe8", "café".encode())]
    assert list(map(as_text, names)) == [r"caf\xe9", r"caf\xe8", "café"]


@pytest.mark.parametrize(
    "names",
    [
        "t0 t0.25 t0.5 t0.75 t1 t1.25 t10",
        "t0_a t0.5_a t1_a t1.5_a",
        "1.0 1.05 1.1 1.15 2.0",
        "0.000 0.040 0.080 0.120 1.000",
        "take1.1 take1.2 take1.9 take1.10 take1.11 take2.1",
        "2024.1.5 2024.1.15 2024.2.1",
        "a a1 A2 a10 b",
    ],
)
def test_frames_are_in_the_order_of_their_times_or_counters(names):
    assert in_frame_order(reversed(names.split())) == names.split()


def test_a_fraction_is_no_frame_number():
    assert frame_numbers(["t0", "t0.25", "t0.5", "t0.75", "t1"]) is None
    assert frame_numbers(["f3_t0.25", "f4_t0.5"]) == [3, 4]
    assert frame_numbers(["cam1.0001", "cam1.0002"]) == [1, 2]
