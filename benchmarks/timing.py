"""Times training and inference within this process."""

import gc
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median
from typing import TypeVar

import cv2
import torch

from benchmarks.kernels import milliseconds
from mmvis import train
from mmvis.base.files import atomic_write
from mmvis.checkpoint.classes import KNOWN
from mmvis.checkpoint.start import start_model, starting_weights
from mmvis.config import Config
from mmvis.data.videos import class_names
from mmvis.distributed.ranks import usable_cores
from mmvis.distributed.world import World
from mmvis.inference.datasets import track_dataset
from mmvis.inference.predictor import FrameBatch, Predictor
from mmvis.inference.side_work import side_processes
from mmvis.inference.streams import Model
from mmvis.labels.dataset import Dataset, open_dataset
from mmvis.model.network import Network
from mmvis.ops.device import Compute
from mmvis.structures.detections import FrameDetections
from mmvis.tracking.results import to_results
from mmvis.training.log import Record
from mmvis.training.setup import new_sampler
from mmvis.training.step import StepSettings, TrainStep
from mmvis.video.frames import read_frame

T = TypeVar("T")

_LOADED = 16  # batches


class _Enough(Exception):
    """Ends a run, and spares it the last checkpoint."""


class CountingPredictor(Predictor):
    """Notes how many detections each frame of the latest run had, before tracking drops any."""

    def detect(self, batches: Iterable[FrameBatch]) -> Iterator[FrameDetections]:
        self.counts: list[int] = []
        for found in super().detect(batches):
            self.counts.append(len(found.scores))
            yield found


def new_model(config: Config) -> Network:
    return start_model(config, KNOWN["ytvis2019"], starting_weights(config))


def time_training(config: Config, warm_up: int, steps: int) -> dict[str, float]:
    """A step of a real run, by its own records, and what the steps before them took besides."""
    times: list[float] = []

    def note(record: Record) -> None:
        times.append(record["time"])
        if len(times) == warm_up + steps:
            raise _Enough

    with suppress(_Enough):
        train(config, restart=True, callback=note)
    step = fmean(times[warm_up:])
    return {"ms": 1000 * step, "s of pauses to record graphs": sum(times) - step * len(times)}


def time_loaded_step(config: Config, compute: Compute, graphs: bool = True) -> float:
    """Returns the milliseconds of a step on batches that are loaded already."""
    dataset = open_dataset(*config.data.train.sources[0])
    model = start_model(config, class_names([dataset]), starting_weights(config))
    sampler = new_sampler([dataset], config.data, 0, model.geometry)
    places = [divmod(number, len(sampler)) for number in range(_LOADED)]
    batches = [sampler.collate(sampler.load(*place), compute.gpu) for place in places]
    step = TrainStep(model, StepSettings.of(config), compute, World(), graphs=graphs)
    return milliseconds(lambda: [step([batch], 1e-6) for batch in batches], 2) / _LOADED


def memory_gained(work: Callable[[Callable[[], None]], object]) -> float:
    """Returns the MiB that torch reserves at the last call of `work`'s argument, less the third."""
    reserved: list[int] = []
    work(lambda: reserved.append(torch.cuda.memory_reserved()))
    return (reserved[-1] - reserved[2]) / 2**20


def time_inference(config: Config, dataset: Dataset, compute: Compute) -> dict[str, float]:
    """From JPEG files to results.json, once the first video has warmed things up."""
    predictor = CountingPredictor(new_model(config), config.data.test, config.data, compute)
    annotations, tracker = dataset.annotations, config.test_cfg.tracker
    first = replace(dataset, annotations=replace(annotations, videos=annotations.videos[:1]))
    with closing(side_processes(compute.device, World().cores)) as processes:
        track_dataset(predictor, tracker, first, World(), None, processes)
        start = time.perf_counter()
        tracked = track_dataset(predictor, tracker, dataset, World(), None, processes)
    results = to_results(tracked or [], annotations, tracker)
    with atomic_write(Path(config.work_dir, "results.json")) as file:
        results.write(file)
    seconds = time.perf_counter() - start
    counts = predictor.counts
    return {"frames/s": len(counts) / seconds, "detections a frame": fmean(counts)}


def time_one_frame(config: Config, dataset: Dataset, compute: Compute) -> float:
    """The median milliseconds from a decoded frame to its tracked masks."""
    predictor = Predictor(new_model(config), config.data.test, config.data, compute)
    model, times = Model(predictor, config), []
    for video in dataset.annotations.videos[:6]:
        stream, size = model.stream(), (video.width, video.height)
        for frame in [read_frame(dataset.image_root / name, size) for name in video.file_names]:
            start = time.perf_counter()
            stream.push(frame)
            times.append(time.perf_counter() - start)
    return 1000 * median(times)


def with_memory(measure: Callable[[], T]) -> tuple[T, float]:
    """Add the most GiB of GPU memory that torch held at any time."""
    if not torch.cuda.is_available():
        return measure(), 0
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    return measure(), torch.cuda.max_memory_reserved() / 2**30


@contextmanager
def held_to(cores: int) -> Iterator[None]:
    """As in a job that was given so many cores, whose libraries start that many threads."""

    def pin(chosen: Iterable[int], torch_threads: int, opencv_threads: int) -> None:
        if sys.platform != "linux":
            raise SystemExit("Only Linux can hold a process to some cores.")
        for thread in Path("/proc/self/task").iterdir():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), chosen)
        torch.set_num_threads(torch_threads)
        cv2.setNumThreads(opencv_threads)

    own, threads = sorted(usable_cores()), (torch.get_num_threads(), cv2.getNumThreads())
    pin(own[:cores], *(min(count, cores) for count in threads))
    try:
        yield
    finally:
        pin(own, *threads)
