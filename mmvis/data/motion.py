"""Makes a video of one picture, by moving, scaling and turning it."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import msgspec
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mmvis.config.schema import PicturesConfig
from mmvis.labels.annotations import Track, Video
from mmvis.masks import rle
from mmvis.video.frames import Frame, Size

_GREY = (128, 128, 128)  # where the picture has left the frame
_CENTRES = (0.4, 0.6)  # of each side, to turn and scale about


class Motion(NamedTuple):
    """Warps a picture and its masks by an affine map, within a frame of the same size.

    Pixels and masks are both read bilinearly, so they stay aligned.
    """

    matrix: NDArray[np.float64]  # [2, 3], from a pixel's indices (x, y, 1) to its new ones

    def pixels(self, frame: Frame) -> Frame:
        """Returns the warped picture."""
        moved = cv2.warpAffine(frame, self.matrix, frame.shape[1::-1], borderValue=_GREY)
        return np.asarray(moved, np.uint8)

    def mask(self, boundaries: rle.Boundaries, size: Size) -> rle.Boundaries:
        """Returns the warped mask. For speed, only the columns that the object spans are drawn."""
        height = size[1]
        x, y, w, h = rle.bounding_box(boundaries, height)
        corners = np.array([(a, b, 1) for a in (x - 1, x + w) for b in (y - 1, y + h)])
        reached = corners @ self.matrix[0]
        left, right = np.clip([np.floor(reached.min()), np.ceil(reached.max()) + 1], 0, size[0])
        if left == right or not w:
            return rle.EMPTY
        bitmap = rle.to_bitmap((boundaries - x * height).clip(0, w * height), height, w)
        matrix = np.column_stack([self.matrix[:, :2], self.matrix @ (x, 0, 1) - (left, 0)])
        # Transposed, as runs go down the columns.
        moved = cv2.warpAffine(
            bitmap.T * np.uint8(255), matrix[::-1][:, [1, 0, 2]], (height, int(right - left))
        )
        return rle.from_bitmap(moved.T > 127) + int(left) * height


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


def moved_track(track: Track, picture: Video, motions: list[Motion | None]) -> Track:
    """Returns the track with a mask for each motion that leaves some of the object in the frame.

    A motion of None leaves the object where it is.
    """
    size, still = (picture.width, picture.height), picture.boundaries(track.masks[0])
    masks = (motion.mask(still, size) if motion else still for motion in motions)
    shown = {frame: boundaries for frame, boundaries in enumerate(masks) if len(boundaries)}
    texts = (
        msgspec.json.encode(rle.encode(boundaries, *size[::-1])) for boundaries in shown.values()
    )
    return replace(
        track,
        masks=dict(zip(shown, map(msgspec.Raw, texts), strict=True)),
        boxes=np.reshape([rle.bounding_box(x, size[1]) for x in shown.values()], (-1, 4)) * 1.0,
        areas=np.array([rle.area(boundaries) for boundaries in shown.values()], np.float64),
    )
