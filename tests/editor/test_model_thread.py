import threading
from contextlib import closing
from functools import partial

from mmvis.editor.model_thread import Job, ModelThread


def test_tasks_come_before_steps_and_only_the_last_idle_task_runs():
    done, busy, finished = [], threading.Event(), threading.Event()

    def steps(name):
        for step in range(2):
            done.append(f"{name} {step}")
            thread.submit(partial(done.append, "task"))
            yield

    with closing(ModelThread()) as thread:
        thread.submit(busy.wait)
        thread.when_idle(partial(done.append, "replaced"))
        thread.when_idle(finished.set)
        jobs = [Job(steps("a")), Job(steps("stopped"), stopped=True), Job(steps("b"))]
        for job in jobs:
            thread.start(job)
        busy.set()
        assert finished.wait(30)
    assert done == ["a 0", "task", "a 1", "task", "b 0", "task", "b 1", "task"]
    assert all(job.ended and not job.error for job in jobs)
