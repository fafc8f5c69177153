"""Training ranks that note what each of their steps did, and can be made to fail at one."""

import faulthandler
import json
import os
import signal
import uuid
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.distributed as dist

from mmvis.training import validation
from mmvis.training.step import TrainStep
from tests.support import TINY, fork_mmvis, settle_in

PATIENCE = 45  # seconds


@dataclass
class Rank:
    stem: Path  # of its output and its notes
    environment: dict
    fault: tuple[int, str] | None  # before which of this process's steps, and what

    def start(self, arguments):
        small_buckets = {"mmvis.training.flat._BUCKET": 100_000}
        self.process = fork_mmvis(*arguments, constants=small_buckets, prepare=self.watch)
        return self

    def wait(self, *statuses):
        self.process.join(PATIENCE)
        if self.process.is_alive():
            os.kill(self.process.pid, signal.SIGABRT)  # The output then shows where it hangs.
            self.process.join(5)
            self.process.kill()
            raise AssertionError(f"The rank did not end:\n{self.output}")
        assert self.process.exitcode in (statuses or [0]), self.output
        assert "Traceback" not in self.output, self.output
        return self

    @property
    def output(self):
        return self.stem.with_suffix(".txt").read_text()

    def notes(self, key):
        lines = self.stem.with_suffix(".jsonl").read_text().splitlines()
        return [note[key] for note in map(json.loads, lines) if key in note]

    def watch(self):
        """Runs in the rank's process, before the command."""
        settle_in(self.environment, self.stem.with_suffix(".txt"))
        faulthandler.enable(2)
        take_step, to_results, steps = TrainStep.__call__, validation.to_results, []

        def watched_step(step, batches, *rates):
            steps.append(step)
            if self.fault and self.fault[0] == len(steps):
                self.fail(step)
            report, group = take_step(step, batches, *rates), step.world.tensor_group
            self.note(
                shapes=[list(tensor.shape) for tensor in batches[0]],
                graphs=len(step.backward.recordings),
                buckets=len(step.flat.buckets) if step.all_reduce.overlaps else None,
                backend=group and dist.get_backend(group),
            )
            if step.scaling:  # This waits for the device, which the other runs must not.
                weights = step.flat.values.view(torch.int32).sum().item()
                self.note(weights=weights, loss_scale=step.loss_scale.item())
            return report

        def watched_results(*arguments):
            results = to_results(*arguments)
            self.note(best=[results.records[rows[0]].score for _, rows in results.by_video()])
            return results

        TrainStep.__call__, validation.to_results = watched_step, watched_results

    def fail(self, step):
        match self.fault[1]:
            case "overflow":
                step.flat.gradients[:1].fill_(torch.inf)
            case "memory":
                raise torch.OutOfMemoryError("CUDA out of memory.")
            case name:
                signal.raise_signal(signal.Signals[name])

    def note(self, **facts):
        with self.stem.with_suffix(".jsonl").open("a") as file:
            print(json.dumps(facts), file=file)


def start_ranks(count, backend, work_dir, options, fault=None):
    """Starts `mmvis train --validate`. The last rank meets the `fault`."""
    launch, ranks = uuid.uuid4().hex, []
    shared = os.environ | {"OMP_NUM_THREADS": "1", "MMVIS_LAUNCH_ID": launch}
    if backend == "gloo":
        shared["CUDA_VISIBLE_DEVICES"] = ""
    arguments = ["train", TINY, "--validate", "--work-dir", work_dir, "--cfg-options", *options]
    for rank in range(count):
        place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count}
        # With a host id each, NCCL lets the ranks share a GPU, and links them by sockets.
        place |= {"NCCL_HOSTID": f"rank{rank}", "NCCL_SOCKET_IFNAME": "lo", "NCCL_NET": "Socket"}
        # NCCL's watchdog sleeps for four times this before it ends a rank: a minute by default.
        place |= {"GLOO_SOCKET_IFNAME": "lo", "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": 500}
        environment = shared | {name: str(x) for name, x in place.items() if count > 1}
        stem = work_dir.with_name(f"{launch}-{rank}")
        ranks.append(Rank(stem, environment, fault if rank == count - 1 else None))
    return [rank.start(arguments) for rank in ranks]
