import shutil

import pytest

from mmvis.formats.clips import Options
from mmvis.labels.conversion import convert
from mmvis.masks import rle
from tests.labels.conversion.formats import read_back
from tests.support import read_json


def as_boundaries(bitmaps):
    """The stand-ins for a model draw bitmaps."""
    return {key: rle.from_bitmap(bitmap) for key, bitmap in bitmaps.items()}


@pytest.fixture
def source(tmp_path):
    (tmp_path / "far/from/source").mkdir(parents=True)
    return tmp_path / "far/from/source"


@pytest.fixture
def run(tmp_path):
    """Converts into `out`, checks the counts, which it keeps, and reads the output back."""

    def run(*sources, reader=read_back, **options):
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        if segment := options.get("segmenter"):
            options["segmenter"] = lambda frames: map(as_boundaries, segment(frames))
        run.counts = counts = convert(sources, tmp_path / "out", Options(**options))
        assert counts.read == counts.written + counts.left_out.total()
        tracks = read_json(counts.labels)["annotations"]
        if not any(track["iscrowd"] for track in tracks):  # A region to ignore may be repeated.
            assert counts.written == sum(bool(m) for t in tracks for m in t["segmentations"])
        return reader(tmp_path / "out")

    return run
