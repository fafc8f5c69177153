"""Train a model, or continue the run in the work directory."""

from argparse import SUPPRESS, ArgumentParser, Namespace

from mmvis.cli.options import add_config, add_flag, read_config, require_one_process


def configure(parser: ArgumentParser) -> None:
    add_config(parser)
    add_flag(parser, "work_dir", metavar="DIR", help="where checkpoints and logs go")
    add_flag(parser, "load_from", metavar="WEIGHTS", help="weights to start from, or none")
    add_flag(parser, "resume_from", metavar="CHECKPOINT", help="continue another directory's run")
    add_flag(parser, "seed", type=int, help="default: a random one, stored with the run")
    add_flag(parser, "validate", action="store_true", help="score data.val after each epoch")
    add_flag(parser, "restart", action="store_true", help="move the earlier run aside first")
    add_flag(parser, "gpus", type=int, default=1, help="must be 1")
    add_flag(parser, "launcher", default="none", help="must be none")
    add_flag(parser, "local_rank", type=int, default=0, help=SUPPRESS)


def run(args: Namespace) -> None:
    require_one_process(args, gpus=1, launcher="none", local_rank=0)
    config = read_config(args, "work_dir", "load_from", "resume_from", "seed")
    from mmvis.training.loop import train

    train(config, validate=args.validate, restart=args.restart)
