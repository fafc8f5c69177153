"""Works through a run's videos. Ranks take them one by one, as they become free.

A rank with a GPU tracks several side by side, so that the GPU need not wait while a file is opened
or closed, nor for a slow decoder.
"""

import math
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import nullcontext, suppress
from pathlib import Path

import torch

from mmvis.base.errors import MmvisError
from mmvis.base.prefetch import submit
from mmvis.distributed.world import World
from mmvis.formats.store import VideoStore
from mmvis.pipelines.track.video import Worker
from mmvis.video.footage import Footage

_MOST_AT_ONCE, _CORES_EACH = 4, 4
_LARGE = 1920 * 1088  # pixels


def videos_at_once(device: torch.device, world: World, videos: int) -> int:
    """Decides how many videos a rank tracks side by side. On a CPU the network needs all cores."""
    most = _MOST_AT_ONCE if device.type == "cuda" else 1
    return min(most, math.ceil(world.cores / _CORES_EACH), math.ceil(videos / world.size))


def work_through(
    queue: Sequence[tuple[VideoStore, Footage | None]], worker: Worker, scratch: Path, at_once: int
) -> None:
    """Tracks each video that this rank sees, unless another has taken its ticket in `scratch`."""
    turn, device = threading.Lock(), worker.model.predictor.compute.device

    def work(place: int) -> None:
        (store, footage), ticket = queue[place], scratch / f"video-{place}"
        if footage is None or worker.stopping() or ticket.exists():
            return
        with turn if at_once > 1 and _takes_turns(store, footage) else nullcontext():
            if not worker.stopping() and _take(ticket):
                # A rank of an earlier run may have gone on with it since it was planned.
                worker.track(VideoStore.open(store.folder), footage, f"[{place + 1}/{len(queue)}]")

    def work_beside_others(place: int) -> None:
        try:  # A new thread's current GPU is the first, whichever the rank has.
            if device.type == "cuda":
                torch.cuda.set_device(device)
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


def _takes_turns(store: VideoStore, footage: Footage) -> bool:
    """Tells whether a video is of a kind of which only one is tracked at a time.

    Large frames would multiply the memory, and a video that was tried before may have been what
    killed that run.
    """
    with suppress(MmvisError, OSError):  # Tracking it will tell.
        if math.prod(footage.size) > _LARGE:
            return True
    return store.info.status in ("stopped", "failed")


def _take(ticket: Path) -> bool:
    """Tries to take a ticket. Only one rank can make a folder, on a network's file system too."""
    try:
        ticket.mkdir()
    except FileExistsError:
        return False
    return True
