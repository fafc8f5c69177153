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
        boxes = np.reshape([patch[:4] if patch else (0, 0, 0, 0) for patch in patches], (-1, 4))
        corners, sides = boxes[:, :2], boxes[:, 2:]
        linear, shift = self.matrix[:, :2], self.matrix[:, 2]
        centres = (corners + (sides - 1) / 2) @ linear.T + shift
        reach = (sides + 1) / 2 @ abs(linear).T
        starts, ends = np.clip([centres - reach, centres + reach + 1], 0, size).astype(int)

        # The boxes are transposed, as runs go down the columns.
        matrices = np.empty((len(patches), 2, 3))
        matrices[..., :2] = linear[::-1, ::-1]
        matrices[..., 2] = (corners @ linear.T + shift - starts)[:, ::-1]
        # They lie end to end, and a pixel of background follows each column to end its last run.
        widths, steps = (ends - starts + (0, 1)).T
        offsets = np.concatenate([[0], (widths * steps).cumsum()])
        line = np.zeros(1 + offsets[-1], np.uint8)
        places = np.column_stack([offsets[:-1], widths, steps]).tolist()
        for patch, matrix, (offset, width, step) in zip(patches, matrices, places, strict=True):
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
