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

import torch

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
    parser.add_argument("--cpu", action="store_true", help="only track, with the smallest, in fp32")
    args, rates = parser.parse_args(), {}
    os.environ.update(YOLO_OFFLINE="1", YOLO_VERBOSE="0")  # or it reports its use
    threads = torch.get_num_threads()
    from ultralytics import YOLO

    settings = {"source": args.video, "stream": True, "verbose": False}
    settings |= {"device": "cpu"} if args.cpu else {"quantize": 16}
    for name in MODELS[:1] if args.cpu else MODELS:
        model = YOLO(f"{name}.yaml")
        if args.cpu:  # It would hold torch to one core fewer than there are.
            model.add_callback("on_predict_start", lambda _: torch.set_num_threads(threads))
        rates[f"{name}, track"] = rate(model.track(**settings), args.frames)
        if not args.cpu:
            batches = YOLO(f"{name}.yaml").predict(batch=BATCH, **settings)
            rates[f"{name}, predict in batches"] = rate(batches, BATCH * (args.frames // 5 + 1))
    print(json.dumps(rates))


if __name__ == "__main__":
    main()
