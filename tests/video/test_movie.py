import subprocess
import sys

import pytest

from mmvis.video.footage import VideoFile
from tests.support import ROOT
from tests.video.encoding import times

SCRIPT = """
import pathlib, resource, sys
from contextlib import closing
from fractions import Fraction
import av, numpy as np
from mmvis.base.errors import MmvisError
from mmvis.video.movie import Movie, to_movie_frame
noise = np.random.default_rng(0).integers(256, size=(100, 32, 48, 3), dtype=np.uint8)
for room in map(int, sys.argv[2:]):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    try:
        with closing(Movie(pathlib.Path(sys.argv[1], f"{room}.mp4"), (48, 32), Fraction(9))) as out:
            for number, frame in enumerate(noise):
                out.add(to_movie_frame(frame), number, None)
    except MmvisError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on the size of files")
def test_a_write_that_fails_anywhere_gives_one_message(tmp_path):
    rooms = [0, 100, 4096, *range(20_000, 90_000, 20_000)]
    command = [sys.executable, "-c", SCRIPT, tmp_path, *map(str, rooms)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    causes = [line.partition(". ")[0] for line in done.stdout.splitlines()]
    assert causes == [f"Cannot write {tmp_path}/{room}.mp4: File too large" for room in rooms]
    assert len(times(VideoFile(tmp_path / "80000.mp4"))) >= 30  # What was written still plays.
