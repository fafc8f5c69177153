"""Times training and inference under the default config, beside torchvision's Mask R-CNN."""

import argparse
import gc
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch

from benchmarks import workload
from benchmarks.peer import Peer
from mmvis import load_config, train
from mmvis.checkpoint.classes import KNOWN
from mmvis.checkpoint.loading import start_model, starting_weights
from mmvis.config import Config
from mmvis.config.loader import parse_option
from mmvis.data.dataset import Dataset, open_dataset
from mmvis.data.pairs import Pairs
from mmvis.distributed.world import World
from mmvis.inference.predictor import FrameBatch, FrameDetections, Predictor
from mmvis.inference.tracks import to_results
from mmvis.inference.videos import track_dataset
from mmvis.inference.writers import write_results
from mmvis.ops.device import Compute
from mmvis.training.log import read_metrics
from mmvis.training.workdir import WorkDir

Figures = dict[str, float]


class CountingPredictor(Predictor):
    """Notes how many detections each frame of the latest run had, before tracking drops any."""

    def detect(self, batches: Iterable[FrameBatch]) -> Iterator[FrameDetections]:
        self.counts: list[int] = []
        for found in super().detect(batches):
            self.counts.append(len(found.scores))
            yield found


def time_training(config: Config, warm_up: int) -> Figures:
    """A real run of one epoch, timed by its own records."""
    train(config)
    records = read_metrics(WorkDir(Path(config.work_dir)))[warm_up:]
    assert not any(record["skipped"] for record in records)
    rois = config.train_cfg.rcnn.sampler.num
    return {"ms": 1000 * fmean(record["time"] for record in records), "rois": rois}


def time_inference(config: Config, dataset: Dataset, compute: Compute) -> Figures:
    """From JPEG files to results.json and its zip, once the first video has warmed things up."""
    model = start_model(config, KNOWN["ytvis2019"], starting_weights(config))
    predictor, annotations = (
        CountingPredictor(model, config.data.test, compute),
        dataset.annotations,
    )
    first = replace(dataset, annotations=replace(annotations, videos=annotations.videos[:1]))
    track_dataset(predictor, first, World())

    start = time.perf_counter()
    results = to_results(track_dataset(predictor, dataset, World()) or [], annotations)
    write_results(Path(config.work_dir, "results.json"), results)
    seconds = time.perf_counter() - start
    return {"fps": len(predictor.counts) / seconds, "detections": fmean(predictor.counts)}


def with_memory(measure: Callable[[], Figures]) -> Figures:
    """Add the most GPU memory that torch held at any time."""
    if not torch.cuda.is_available():
        return measure() | {"gib": 0}
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    return measure() | {"gib": torch.cuda.max_memory_reserved() / 2**30}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, help="a 720p video file")
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--frames", type=int, default=3200)
    parser.add_argument("--cfg-options", nargs="+", default=[])
    args = parser.parse_args()
    warm_up = max(args.steps // 20, 1)

    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        files = workload.write_frames(args.video, root)
        torch.save(workload.seeded_mask_rcnn().state_dict(), root / "weights.pth")
        options = {
            "data.train": workload.write_annotations(
                files, 8 * (warm_up + args.steps), root / "a.json"
            ),
            "data.test": workload.write_annotations(files, args.frames, root / "b.json"),
            "load_from": root / "weights.pth",
            "checkpoint_classes": "ytvis2019",
            "work_dir": root / "run",
            "total_epochs": 1,
            "seed": 0,
        }
        options |= dict(map(parse_option, args.cfg_options))
        config = load_config("masktrack_r50_fpn_1x_youtubevos", options)
        compute = Compute.choose(config.precision, config.cudnn_benchmark)
        pairs = Pairs([open_dataset(*config.data.train.sources[0])], config.data, 0, False)
        dataset = open_dataset(*config.data.test.sources[0])

        def peer() -> Peer:
            return Peer(workload.seeded_mask_rcnn(), config, compute)

        steps = [with_memory(lambda: time_training(config, warm_up))]
        tests = [with_memory(lambda: time_inference(config, dataset, compute))]
        with compute.backends():  # The peer is slower, so it gets a fifth of the work.
            videos = max(len(dataset.annotations.videos) // 5, 1)
            steps += [
                with_memory(lambda: peer().time_training(pairs, warm_up, max(args.steps // 5, 1)))
            ]
            tests += [with_memory(lambda: peer().time_inference(dataset, videos))]

    print(f"{compute}, torch {torch.__version__}, {World().cores} cores")
    print(f"{'':32}{'mmvis':>10}{'torchvision':>13}")
    for title, figures, key in (
        ("Training step (ms)", steps, "ms"),
        ("  RoIs an image", steps, "rois"),
        ("  GPU memory (GiB)", steps, "gib"),
        ("Inference (frames/s)", tests, "fps"),
        ("  detections a frame", tests, "detections"),
        ("  GPU memory (GiB)", tests, "gib"),
    ):
        print(f"{title:32}{figures[0][key]:10.1f}{figures[1][key]:13.1f}")


if __name__ == "__main__":
    main()
