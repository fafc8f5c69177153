"""Times SAM 2.1 as it propagates objects through a video, and watches the GPU's memory."""

import argparse
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch

from mmvis.prompts import DEFAULT_MODEL, load_model
from mmvis.prompts.protocol import Step
from mmvis.video.footage import VideoFile

WARM_UP = 20  # frames, after which an object's memory is full


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--objects", type=int, nargs="+", default=[1, 2, 4, 14])
    parser.add_argument("--frames", type=int, default=100)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    args = parser.parse_args()
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs a GPU.")
    model = load_model(args.model)
    frames = [lazy.load() for lazy in islice(VideoFile(args.video).frames(), 50)]
    height, width, _ = frames[0].shape
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, {width}x{height}")
    print(
        "| Objects | Object-frames/s | MiB after the warm-up | MiB at the end |\n|---|---|---|---|"
    )
    for count in args.objects:
        stripes = np.tile(np.arange(width) * count // width, (height, 1))
        anchors = {key: stripes == key for key in range(count)}
        video = islice(cycle(frames + frames[::-1]), WARM_UP + args.frames)
        steps = (Step(frame, {} if at else anchors) for at, frame in enumerate(video))
        torch.cuda.reset_peak_memory_stats()
        marks = [
            (time.perf_counter(), torch.cuda.max_memory_allocated() / 2**20)
            for _ in model.propagate(steps)
        ]
        (began, warm), (ended, peak) = marks[WARM_UP - 1], marks[-1]
        print(
            f"| {count} | {count * args.frames / (ended - began):.0f} | {warm:.0f} | {peak:.0f} |"
        )


if __name__ == "__main__":
    main()
