"""What `measure`, `show` and `eval` make of a folder that `track` has really written."""

from fractions import Fraction

import numpy as np
from pytest import approx

from mmvis.video.footage import VideoFile
from tests.inference.support import rows_of
from tests.support import write_video
from tests.video.encoding import encode, pixels, times


def test_track_measures_each_track_unasked(mmvis, checkpoint, frames, tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    pictures, out = [frame[:64] for frame in frames], tmp_path / "o"
    video = encode(tmp_path / "dv.mp4", pictures, "h264", "yuv420p", prepare=widen)
    assert mmvis("track", checkpoint, video, "--out", out, "--start", "1f", "--stride", 3)[0] == 0
    (listed,) = rows_of(out, "videos.csv")
    extent = [listed[name] for name in ("first_frame", "last_frame", "stride", "pixel_aspect")]
    assert extent == ["1", "13", "3", "2"]
    assert mmvis("measure", out, "--no-plots")[0] == 0
    own, full = rows_of(out, "per_track.csv"), rows_of(out, "measures/per_track.csv")
    assert all(a.items() <= b.items() for a, b in zip(own, full, strict=True))
    assert mmvis("measure", out, "--no-plots", "--smooth", 1, "--max-gap", 0)[0] == 0
    for track in (tracks := rows_of(out, "measures/per_track.csv")):
        rows = [row for row in rows_of(out) if row["track"] == track["track"] and row["centroid_x"]]
        columns = [[row[name] for row in rows] for name in ("frame", "centroid_x", "centroid_y")]
        steps, x, y = np.diff(np.array(columns, float))
        assert float(track["distance"]) == approx(np.hypot(2 * x, y)[steps == 3].sum())
        assert float(track["measured_time"]) == approx((steps == 3).sum() * 3 / 25)
    assert any(float(track["distance"]) for track in tracks)


def test_show_draws_what_track_draws(mmvis, checkpoint, frames, tmp_path):
    video, out = write_video(tmp_path / "a.mkv", frames[:8]), tmp_path / "o"
    command = ("track", checkpoint, video, "--out", out, "--save", "results", "--stride", 2)
    style = ("--outlines", "--ids", "--trails", 3)
    assert mmvis(*command, *style)[0] == mmvis("show", out, *style)[0] == 0
    first, again = (VideoFile(out / folder / "a.mp4") for folder in ("overlays", "show"))
    assert times(first) == times(again) == approx([0, 0.08, 0.16, 0.24])
    assert (abs(pixels(first).astype(int) - pixels(again)).max(3) > 60).mean() < 0.002
    styled = pixels(first)
    assert mmvis(*command)[0] == mmvis("show", out)[0] == 0  # The overlay is drawn again.
    assert np.array_equal(pixels(first), pixels(again))
    assert np.array_equal(pixels(VideoFile(out / "previous_1/overlays/a.mp4")), styled)
