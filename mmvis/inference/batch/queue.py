"""Works through a batch's videos. Ranks take them one by one, as they become free.

A rank with a GPU tracks several side by side, so that the GPU need not wait while a file is opened
or closed, nor for a slow decoder.
"""

import math
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import nullcontext, suppress
from pathlib import Path

import torch

from mmvis.base.errors import MmvisError
from mmvis.base.prefetch import submit
from mmvis.distributed.world import World
from mmvis.inference.batch.record import Video
from mmvis.inference.batch.video import Worker
from mmvis.video.footage import Footage

_MOST_AT_ONCE, _CORES_EACH = 4, 4
_LARGE = 1920 * 1088  # pixels
_LONG = 20_000  # frames


def videos_at_once(device: torch.device, world: World, videos: int) -> int:
    """On a CPU the network needs all the cores. No rank takes more than its share of the videos."""
    most = _MOST_AT_ONCE if device.type == "cuda" else 1
    return min(most, math.ceil(world.cores / _CORES_EACH), math.ceil(videos / world.size))


def work_through(
    queue: Sequence[Video],
    sources: Mapping[Path, Footage],
    worker: Worker,
    scratch: Path,
    at_once: int,
) -> None:
    """The ranks leave a ticket in `scratch` for each video that they take."""
    turn, device = threading.Lock(), worker.model.device

    def work(place: int) -> None:
        video = queue[place]
        ticket, footage = scratch / f"video-{video.id}", sources.get(video.path)
        if footage is None or worker.stopping() or ticket.exists():
            return
        with turn if at_once > 1 and _takes_turns(video, footage, worker) else nullcontext():
            if not worker.stopping() and _take(ticket):
                worker.track(video, footage, f"[{place + 1}/{len(queue)}]")

    def work_beside_others(place: int) -> None:
        try:  # A new thread's current GPU is the first, whichever the rank has.
            with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
                work(place)
        except BaseException:
            worker.abandoned.set()
            raise

    if at_once <= 1:
        for place in range(len(queue)):
            work(place)
        return
    with ThreadPoolExecutor(at_once, "mmvis-video") as pool:
        try:
            futures = [submit(pool, work_beside_others, place) for place in range(len(queue))]
            for done in as_completed(futures):
                done.result()
        finally:
            worker.abandoned.set()


def _takes_turns(video: Video, footage: Footage, worker: Worker) -> bool:
    """Of such videos, only one is tracked at a time.

    Large frames would multiply the memory. Long videos might all be cut off by the time limit,
    where one alone would be done. And a video that was tried before may be what killed that run.
    """
    with suppress(MmvisError, OSError):  # Tracking it will tell.
        frames = worker.excerpt.count(footage.count, footage.rate) or math.inf
        if math.prod(footage.size) > _LARGE or (worker.stop.deadline and frames > _LONG):
            return True
    return video.part(worker.out).exists()


def _take(ticket: Path) -> bool:
    """Only one rank can make the folder, on a network's file system too."""
    try:
        ticket.mkdir()
    except FileExistsError:
        return False
    return True
