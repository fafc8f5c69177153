"""Turns the pictures that users' programs hold into frames."""

import cv2
import numpy as np
from PIL import Image, ImageOps

from mmvis.base.errors import MmvisError
from mmvis.video.frames import Frame, require_plausible

Picture = Frame | Image.Image

_TO_BGR = {(): cv2.COLOR_GRAY2BGR, (1,): cv2.COLOR_GRAY2BGR, (4,): cv2.COLOR_BGRA2BGR}


def as_frame(picture: Picture) -> Frame:
    """Makes a frame of a PIL image, turned as its EXIF tag says, or a grey, BGR or BGRA array."""
    if isinstance(picture, Image.Image):
        if not picture.mode.startswith(("I", "F")):  # Converting would clip those to 8 bits.
            picture = np.asarray(ImageOps.exif_transpose(picture).convert("RGB"))[..., ::-1]
        else:
            picture = np.asarray(picture)
    if not isinstance(picture, np.ndarray):
        raise MmvisError(
            f"A frame must be a NumPy array or a PIL image, and this is a {type(picture).__name__}."
        )
    if picture.ndim < 2 or picture.shape[2:] not in (*_TO_BGR, (3,)):
        raise MmvisError(
            f"A frame has the shape {picture.shape}. Give [height, width] for grey, or "
            "[height, width, 3] in BGR."
        )
    if picture.dtype != np.uint8:
        raise MmvisError(
            f"A frame is of {picture.dtype}. Scale it to uint8, by one range for the whole video."
        )
    require_plausible("The frame", (picture.shape[1], picture.shape[0]))
    frame, code = np.ascontiguousarray(picture), _TO_BGR.get(picture.shape[2:])
    return frame if code is None else np.asarray(cv2.cvtColor(frame, code))
