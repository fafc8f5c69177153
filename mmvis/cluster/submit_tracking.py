"""Checks a batch of videos on the login node, and queues the jobs that track it."""

import os
from collections.abc import Sequence

from mmvis.base.outputs import claim
from mmvis.cluster import scripts
from mmvis.cluster.sites import Request
from mmvis.cluster.submit import check_request, queue_jobs
from mmvis.pipelines.track.job import TrackJob


def submit_tracking(
    job: TrackJob, words: Sequence[str], request: Request, *, dry_run: bool, jobs: int | None
) -> str:
    """Queues the jobs as `submit` does. `words` are the arguments of each one's `mmvis track`."""
    check_request(request, jobs, dry_run)
    sources, folder = job.find_sources(), job.out.absolute() / "job"
    script = scripts.track_script(request, folder, words, chained=bool(jobs))
    model = job.model.load("cpu")
    if dry_run:
        return script
    with job.locking() as scratch, claim(folder, [scripts.TRACK_SCRIPT]) as files:
        job.prepare(model, sources, scratch)
        files.write(scripts.TRACK_SCRIPT, os.fsencode(script))
    return queue_jobs(request, folder, scripts.TRACK_SCRIPT, jobs)
