"""Times Ultralytics' YOLO26 on a video, and prints the frames a second as JSON.

It is no dependency of mmvis, so install it apart: `pip install --no-deps ultralytics lap`. Its
weights are random and find nothing, which spares it the masks and flatters it.
"""

import argparse
import json
import os
import time
from collections.abc import Iterator
from itertools import islice

MODELS, BATCH = ("yolo26n-seg", "yolo26m-seg"), 32


def rate(results: Iterator[object], frames: int) -> float:
    """Returns the frames a second, after a batch that warms it up."""
    list(islice(results, BATCH))
    start = time.perf_counter()
    return sum(1 for _ in islice(results, frames)) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video")
    parser.add_argument("frames", type=int, help="to track; about six times as many are predicted")
    args, rates = parser.parse_args(), {}
    os.environ.update(YOLO_OFFLINE="1", YOLO_VERBOSE="0")  # or it reports its use
    from ultralytics import YOLO

    for name in MODELS:
        settings = {"source": args.video, "stream": True, "quantize": 16, "verbose": False}
        rates[f"{name}, track"] = rate(YOLO(f"{name}.yaml").track(**settings), args.frames)
        batches = YOLO(f"{name}.yaml").predict(batch=BATCH, **settings)
        rates[f"{name}, predict in batches"] = rate(batches, BATCH * (args.frames // 5 + 1))
    print(json.dumps(rates))


if __name__ == "__main__":
    main()
