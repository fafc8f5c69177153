"""Makes a video of one picture, by moving, scaling and turning it."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mmvis.config.schema import PicturesConfig
from mmvis.data.views import Window
from mmvis.masks.volumes import Volume
from mmvis.video.frames import Frame, Size

_GREY = (128, 128, 128)  # where the picture has left the frame
_CENTRES = (0.4, 0.6)  # of each side, to turn and scale about


class Motion(NamedTuple):
    """Warps a picture and its masks by an affine map, within a frame of the same size.

    Pixels and masks are both read bilinearly, so they stay aligned.
    """

    matrix: NDArray[np.float64]  # [2, 3], from a pixel's indices (x, y, 1) to its new ones

    def pixels(self, frame: Frame, window: Window) -> Frame:
        """Returns a window of the warped picture."""
        matrix = self.matrix - [[0, 0, window[0]], [0, 0, window[1]]]
        return np.asarray(cv2.warpAffine(frame, matrix, window[2:], borderValue=_GREY), np.uint8)

    def masks(self, masks: Volume) -> Volume:
        """Returns the warped masks. For speed, only the box that each can reach is drawn."""
        patches, size = masks.patches(), (masks.width, masks.height)
        corners, sides = np.reshape(
            [x[:4] if x else (0,) * 4 for x in patches], (-1, 2, 2)
        ).swapaxes(0, 1)
        linear, shift = self.matrix[:, :2], self.matrix[:, 2]
        centres, reach = (corners + (sides - 1) / 2) @ linear.T + shift, (sides + 1) @ abs(linear).T
        starts, ends = np.clip([centres - reach / 2, centres + reach / 2 + 1], 0, size).astype(int)
        # The boxes are transposed, as runs go down the columns.
        matrices = np.empty((len(patches), 2, 3))
        matrices[..., :2] = linear[::-1, ::-1]
        matrices[..., 2] = (corners @ linear.T + shift - starts)[:, ::-1]
        # They lie end to end, and a pixel of background follows each column to end its last run.
        widths, steps = (ends - starts + (0, 1)).T
        offsets = np.concatenate([[0], (widths * steps).cumsum()])
        line = np.zeros(1 + offsets[-1], np.uint8)
        boxes = zip(patches, matrices, offsets.tolist(), widths.tolist(), steps.tolist())  # noqa: B905
        for patch, matrix, offset, width, step in boxes:
            if patch and width and step > 1:
                box = line[1 + offset :][: width * step].reshape(width, step)[:, :-1]
                cv2.warpAffine(patch.columns(255), matrix, box.shape[::-1], box)
        is_covered = line > 127
        flips = (is_covered[1:] != is_covered[:-1]).nonzero()[0]
        bounds = flips.searchsorted(offsets)
        owners = np.arange(len(patches)).repeat(bounds[1:] - bounds[:-1])
        columns, rows = np.divmod(flips - offsets[owners], steps[owners])
        origins = (np.arange(len(patches)) * size[0] + starts[:, 0]) * size[1] + starts[:, 1]
        return Volume(origins[owners] + columns * size[1] + rows, bounds, *size[::-1])


def draw_motions(size: Size, settings: PicturesConfig, count: int, rng: Generator) -> list[Motion]:
    """Draws `count` motions in which angle, scale and place each only rise or only fall."""
    courses = np.sort(rng.uniform(-1, 1, (count, 4)), 0) * rng.choice((-1, 1), 4)
    centre, motions = rng.uniform(*_CENTRES, 2) * size - 0.5, []
    for turn, zoom, *shift in courses.tolist():
        scale = (1 + settings.zoom) ** zoom
        matrix = cv2.getRotationMatrix2D(centre.tolist(), turn * settings.degrees, scale)
        matrix[:, 2] += settings.shift * np.multiply(shift, size)
        motions.append(Motion(np.asarray(matrix, np.float64)))
    return motions
