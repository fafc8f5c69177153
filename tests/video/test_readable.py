"""`require_readable` refuses exactly the files that `read_frame` does, in the same words."""

import cv2
import numpy as np
import pytest
from PIL import Image

from mmvis.video.frames import DepthScales, FrameError, read_frame, require_readable

SIZE = 53, 35
PIXELS = np.random.default_rng(0).integers(256, size=(35, 53, 3), dtype=np.uint8)


def faults(path, size=SIZE):
    """Returns what each of the two functions says of a file, or None where it accepts it."""

    def fault(read):
        try:
            read(path, size, DepthScales())
        except FrameError as error:
            return str(error)

    return fault(require_readable), fault(read_frame)


def test_damage_anywhere_in_a_jpeg_gets_the_same_verdict(tmp_path):
    path, rng, verdicts = tmp_path / "0.jpg", np.random.default_rng(0), set()
    whole = cv2.imencode(".jpg", PIXELS)[1]
    for place in rng.integers(len(whole), size=150):
        changed = whole.copy()
        changed[place] = rng.choice([0, 255, rng.integers(256)])
        for content in (changed, whole[:place], np.delete(whole, slice(place, place + 40))):
            path.write_bytes(content.tobytes())
            ours, theirs = faults(path)
            assert ours == theirs
            verdicts.add(ours is None)
    assert verdicts == {True, False}


@pytest.mark.parametrize("orientation", [None, 6])
@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_only_the_size_after_turning_is_accepted(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif.update({274: orientation} if orientation else {})
    Image.fromarray(PIXELS).save(path := tmp_path / f"0.{suffix}", exif=exif or b"")
    right = SIZE[::-1] if orientation else SIZE
    assert faults(path, right) == (None, None)
    for wrong in (right[::-1], (right[0] + 1, right[1])):
        ours, theirs = faults(path, wrong)
        assert ours and ours == theirs
