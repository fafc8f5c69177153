"""Runs an exported model on a video with onnxruntime, NumPy and OpenCV alone.

python examples/onnx_client.py model.onnx video.mp4
"""

import json
import sys
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
import onnxruntime


def detect(model: str, video: str) -> Iterator[list[dict[str, Any]]]:
    """Yields the objects of each frame."""
    session = onnxruntime.InferenceSession(model)
    metadata = session.get_modelmeta().custom_metadata_map
    classes, threshold = json.loads(metadata["classes"]), json.loads(metadata["mask_threshold"])
    names = [output.name for output in session.get_outputs()]
    past = {x.name: np.zeros(x.shape, "f4") for x in session.get_inputs() if x.name == "queries"}

    capture = cv2.VideoCapture(video)
    while (frame := capture.read()[1]) is not None:
        found = dict(zip(names, session.run(names, {"frame": frame, **past}), strict=True))
        past = {"queries": found["next_queries"]} if past else {}
        yield [
            {
                "class": classes[found["labels"][i]],
                "score": found["scores"][i],
                "box": found["boxes"][i],
                "mask": paste(found, i, frame.shape, threshold),
            }
            for i in np.flatnonzero(found["kept"]).tolist()
        ]


def paste(found: dict[str, Any], i: int, shape: tuple[int, ...], threshold: float) -> Any:
    """Returns detection i's mask in the whole frame: stretched over its box, cut to its window."""
    small, box, window = found["masks"][i], found["mask_boxes"][i], found["mask_windows"][i]
    down = stretch(shape[0], small.shape[0], box[1::2], window[1::2])
    across = stretch(shape[1], small.shape[1], box[0::2], window[0::2])
    return down @ small @ across.T > threshold


def stretch(pixels: int, cells: int, box: Any, window: Any) -> Any:
    """Returns the bilinear weights [pixels, cells] along one axis, with 0 outside the window."""
    centres = np.arange(pixels)[:, None] + 0.5
    at = ((centres - box[0]) / (box[1] - box[0]) * cells - 0.5).clip(0, cells - 1)
    inside = (centres >= window[0]) & (centres < window[1])
    return np.where(inside, (1 - abs(at - np.arange(cells))).clip(0), 0)


if __name__ == "__main__":
    for number, objects in enumerate(detect(sys.argv[1], sys.argv[2])):
        for each in objects:
            print(number, each["class"], f"{each['score']:.3f}", each["mask"].sum(), "pixels")
