"""Train a model, or continue the run in the work directory."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmvis.base.garbage import uncollected
from mmvis.cli.options import add_flag, add_ranks, add_run, read_run, start_gpu, start_ranks
from mmvis.distributed.deadline import deadline_for, parse_duration


def configure(parser: ArgumentParser) -> None:
    add_run(parser)
    add_ranks(parser)
    add_flag(
        parser,
        "time_limit",
        metavar="H:MM:SS",
        help="save and stop shortly before this much time has passed",
    )
    add_flag(
        parser,
        "stage_dir",
        type=Path,
        metavar="DIR",
        help="copy the frames to this folder of a faster disk, and train from there",
    )


def run(args: Namespace) -> None:
    config = read_run(args)
    deadline = deadline_for(parse_duration(args.time_limit)) if args.time_limit else None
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
