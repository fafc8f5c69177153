"""Trains the model of `mmvis track --learn`, in the folder of tracks."""

from dataclasses import replace
from typing import cast

from mmvis.base.paths import LEARNT_LABELS, MODEL
from mmvis.config import SMALL_CONFIG, load_config
from mmvis.labels.sizes import Bounds
from mmvis.ops.device import use_gpu
from mmvis.pipelines.learn import make_labels
from mmvis.pipelines.track.arenas import require_arenas
from mmvis.pipelines.track.job import TrackJob
from mmvis.training.finetune_config import fit_config
from mmvis.training.run import train
from mmvis.training.workdir import WorkDir


def with_learnt_model(job: TrackJob, deadline: float | None) -> TrackJob:
    """Labels the job's footage and trains on it, and returns the job with that model.

    A folder keeps its model for videos that are added later. With `restart` the labels are made
    again, and the model too if they come out differently.
    """
    load_config(SMALL_CONFIG, job.model.options)  # Faulty options are refused before the training.
    videos, _ = [copies[0] for copies in job.find_sources().values()], job.known
    work_dir, are_new = WorkDir(job.out / MODEL), False
    labels = work_dir.path / LEARNT_LABELS
    if job.device not in (None, "cpu"):
        use_gpu(job.device)
    with job.locking():
        if job.restart or not labels.is_dir():
            if job.arenas:
                require_arenas(job.arenas.zones, videos, job.arenas.path)
            arenas = job.arenas.most() if job.arenas else 1
            counts = [(name, count * arenas) for name, count in job.counts]
            are_new = make_labels(videos, counts, work_dir.path, job.excerpt)
        options = {"work_dir": str(work_dir.path), "seed": 0}
        size = cast(Bounds | None, job.model.options.get("data.test.img_scale"))
        config = fit_config(labels, SMALL_CONFIG, options, None, restart=are_new, size=size)
        checkpoint = train(config, restart=are_new, deadline=deadline)
    return replace(job, model=replace(job.model, source=str(checkpoint)))
