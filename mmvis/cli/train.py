"""Train a model, or continue the run in the work directory."""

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
    with uncollected():
        from mmvis.training.run import train

    train(
        config,
        validate=args.validate,
        restart=args.restart,
        deadline=deadline,
        stage_dir=args.stage_dir,
    )
