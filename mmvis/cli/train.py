"""Train a model, or continue the run in the work directory.

A run is one training, from its first step to its last. Whatever stopped it, the same command
(without --restart) continues it in the middle of the epoch. On a CPU, the final weights are bit for
bit those of an uninterrupted run. In mixed precision they differ by rounding. tools/train.py is
this same command.

The work directory:

- epoch_N.pth is the checkpoint after N epochs, and iter_E_B.pth is the one after B batches of epoch
  E.
- latest.pth is a hard link to the newest checkpoint. With --validate, best.pth links to the one
  with the best AP.
- YYYYMMDD_HHMMSS.log is the log of one start.
- metrics.jsonl has a record for each step (its mode is train) with every term of the model, and one
  for each validation (val) with AP and the identity figures. A run's HOTA counts the tracks that
  score 0.3 or more. A step's data_time is its wait for a batch. A GPU works through its queued
  steps meanwhile, so only a longer time shows that loading is too slow.
- curves.png plots those records.
- final_scores.json (format version 1) is written by --validate, mmvis finetune and mmvis test. It
  holds the last step, its scores as mmvis eval --json writes them, the test_cfg and split that gave
  them, and a fingerprint of each of the videos.
- run.json holds the full config with its seed, the command, the versions, the device, the classes,
  the pairs in a step, the checksums of the training labels and the pixel conventions. Its entry
  code gives the git commit of mmvis and of each module of your own, and whether that checkout was
  modified. Both are null for a package from a wheel.

Saving and stopping:

A checkpoint is written in the background after each epoch and every five minutes, as
checkpoint_config sets. It gets its name only once it is whole, so a full disk leaves the earlier
files as they were. A damaged checkpoint gets the suffix .damaged, and the one before it is used.

Ctrl-C, Ctrl-Break, SIGTERM, SIGHUP (unless under nohup), SIGUSR1, SIGUSR2 and --time-limit let the
step end, save, and exit with status 75. A second Ctrl-C stops at once. --time-limit keeps 5% of the
time for saving, but at least 8 seconds and at most 2 minutes. If it allows no progress at all, the
status is 1.

An update whose loss or gradient is infinite or NaN is never applied, and is marked as skipped in
metrics.jsonl. In fp16 an occasional one is normal, and halves the loss scale. Twenty in a row stop
the run.

Changing a run:

- A run goes on if you raise total_epochs or --steps, or change the settings for logging, saving or
  testing, or the place of the data. With more steps, it takes the learning rates of the longer
  schedule.
- It goes on with another number of GPUs, if those can share a step of the same size.
- It goes on with a warning if the file of a part of your own has changed.
- Any other change of the settings or the training labels is refused, and the difference is shown.
  Then add --restart, or continue under the new settings with --resume-from OLD/latest.pth
  --work-dir NEW.
- To go back to an earlier epoch, delete the later checkpoints and latest.pth.
- A copied work directory continues too, even if latest.pth is its only checkpoint. To start from
  best.pth alone, give it to --load-from with another --work-dir.

Sweeps:

The flags --seeds 0 1 2 --sweep optimizer.lr=0.005,0.01 make six runs, here and in mmvis finetune
and mmvis submit. A comma within brackets or quotes does not split a value. Without --seeds, all
runs get the same seed: that of --seed or the config, or else 0.
- Each run has its own subfolder of the work directory, such as optimizer.lr=0.01/seed=2. So the
  same command continues the sweep, and a command with more seeds or values adds only the new runs.
  --restart moves all the command's runs aside before the first one starts.
- Every run's config is checked before the first run starts, and values that would make no
  difference are refused.
- Every run is scored if its videos have labels. mmvis train scores data.val, as with --validate.
  mmvis finetune and mmvis submit score data.test.
- Runs go one after another, each in a process of its own or on --gpus N. A sweep does not run under
  torchrun, mpirun or srun. mmvis submit queues jobs for each run instead.
- A run that fails does not stop the others, unless no run has begun to train. The sweep lists the
  failures at its end, and exits with status 1. A signal or --time-limit stops the whole sweep.
- A sweep over a key of test_cfg trains a model for each value. mmvis test --detections tries
  trackers on one model much faster.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmvis.base.garbage import uncollected
from mmvis.cli.options import (
    add_flag,
    add_ranks,
    add_run,
    add_time_limit,
    is_sweep,
    read_deadline,
    read_run,
    start_gpu,
    start_ranks,
)


def configure(parser: ArgumentParser) -> None:
    """Adds the arguments of `mmvis train`."""
    add_run(parser)
    add_ranks(parser)
    add_time_limit(parser)
    add_flag(
        parser,
        "stage_dir",
        type=Path,
        help="copy the frames to this folder of a faster disk, and train from there",
    )


def run(args: Namespace) -> None:
    """Starts the ranks and the GPU, and trains."""
    if is_sweep(args):
        from mmvis.cli.sweep import plan_sweep, run_sweep

        args.argv = [*args.argv, "--validate"]  # A sweep is there for its scores.
        return run_sweep(args, plan_sweep(args, read_run, "data.test."), read_deadline(args))
    config = read_run(args)
    deadline = read_deadline(args)
    start_ranks(args)
    start_gpu()
    with uncollected(for_good=True):
        from mmvis.training.run import train

    train(
        config,
        validate=args.validate,
        restart=args.restart,
        deadline=deadline,
        stage_dir=args.stage_dir,
    )
