"""Times tracking on the CPU: in torch, as an ONNX file, and beside torchvision's Mask R-CNN."""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

import cv2
import torch

from benchmarks.workload import seeded_mask_rcnn, write_checkpoint
from mmvis import load_config, load_model
from mmvis.checkpoint.building import fresh_model
from mmvis.checkpoint.classes import KNOWN
from mmvis.config import FAMILY_CONFIGS
from mmvis.config.schema import QUERY
from mmvis.inference.loading import ModelChoice
from mmvis.pipelines.model_export import export_onnx

Run = Callable[[], Iterator[object]]  # gives something for each frame

WARM_UP = 2  # frames
# The seeded weights name no classes, and fill a frame's ten places at torchvision's least score.
OPTIONS = {"checkpoint_classes": "ytvis2019", "test_cfg.detection.score_thr": 0.05}


@torch.inference_mode()
def peer(detector: Any, video: Path) -> Iterator[object]:
    """It only detects: it has no match head, no tracker and no run-length masks to pay for."""
    capture = cv2.VideoCapture(str(video))
    while (frame := capture.read()[1]) is not None:
        pixels = torch.from_numpy(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))
        yield detector([pixels.permute(2, 0, 1) / 255])


def write_queries(path: Path) -> None:
    """VidEoMT's small model, with seeded weights."""
    config = load_config(FAMILY_CONFIGS[QUERY], {"seed": 0})
    write_checkpoint(fresh_model(config, KNOWN["ytvis2019"], None), config, path)


def rate(run: Run, frames: int) -> float:
    times = [time.perf_counter() for _ in islice(run(), WARM_UP + frames)][WARM_UP - 1 :]
    return (len(times) - 1) / (times[-1] - times[0])


def measure(video: Path, frames: int = 20, runs: int = 3, full: bool = True) -> dict[str, float]:
    """Median frames a second, of runs that take turns. `full` adds VidEoMT and the ONNX files."""
    detector = seeded_mask_rcnn().to(memory_format=torch.channels_last)
    timed: dict[str, Run] = {"torchvision": partial(peer, detector, video)}
    with tempfile.TemporaryDirectory() as folder:
        files = {name: Path(folder, f"{name}.pth") for name in ("MaskTrack R-CNN", "VidEoMT")}
        torch.save(detector.state_dict(), files["MaskTrack R-CNN"])
        write_queries(files["VidEoMT"])
        for name, file in islice(files.items(), None if full else 1):
            timed[name] = partial(load_model(file, device="cpu", options=OPTIONS).track, video)
            if full:
                export_onnx(
                    ModelChoice(str(file), options=OPTIONS), onnx := file.with_suffix(".onnx")
                )
                timed[f"{name}, ONNX"] = partial(load_model(onnx).track, video)
    rounds = [{name: rate(run, frames) for name, run in timed.items()} for _ in range(runs)]
    return {name: median(each[name] for each in rounds) for name in timed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, help="a 720p video file")
    parser.add_argument("--frames", type=int, default=20)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--quick", action="store_true", help="leave out VidEoMT and ONNX")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    rates = measure(args.video, args.frames, args.runs, not args.quick)
    for name, value in rates.items():
        base = name.removesuffix(", ONNX") if name.endswith("ONNX") else "torchvision"
        print(f"{name:<24}{value:6.2f} frames/s  {value / rates[base]:.2f} times {base}")


if __name__ == "__main__":
    main()
