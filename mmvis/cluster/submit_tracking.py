"""Checks a batch of videos on the login node, and queues the jobs that track it."""

import os
from collections.abc import Sequence
from dataclasses import replace

from mmvis.base.outputs import claim
from mmvis.cluster import scripts
from mmvis.cluster.sites import Request
from mmvis.cluster.submit import check_request, queue_jobs
from mmvis.inference.batch.finding import find_sources
from mmvis.inference.batch.planning import claim_tracks
from mmvis.inference.jobs.track import TrackJob


def submit_tracking(
    job: TrackJob, words: Sequence[str], request: Request, *, dry_run: bool, jobs: int | None
) -> str:
    """As `submit`. The `words` are the arguments of `mmvis track` that each job is to run."""
    check_request(request, jobs, dry_run)
    sources, folder = find_sources(job.sources, job.out, job.rate), job.out.absolute() / "job"
    script = scripts.track_script(request, folder, words, chained=bool(jobs))
    model = replace(job, device="cpu").load()
    if dry_run:
        return script
    with (
        claim_tracks(job.out, job.kinds, job.restart) as tracks,
        claim(folder, [scripts.TRACK_SCRIPT]) as files,
    ):
        job.prepare(tracks, model, sources)
        files.write(scripts.TRACK_SCRIPT, os.fsencode(script))
    return queue_jobs(request, folder, scripts.TRACK_SCRIPT, jobs)
