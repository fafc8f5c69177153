"""Tell which project wrote a checkpoint, its classes and step, and what a config would load."""

from argparse import ArgumentParser, Namespace

from mmvis.cli.options import WEIGHTS, add_flag, add_options, add_trust, read_options


def configure(parser: ArgumentParser) -> None:
    """Adds the arguments of `mmvis inspect`."""
    parser.add_argument("checkpoint", help=WEIGHTS)
    add_flag(
        parser,
        "config",
        help="the model to try it in (default: the checkpoint's own, else that of its family)",
    )
    add_options(parser)
    add_trust(parser)


def run(args: Namespace) -> None:
    """Prints the report on a checkpoint."""
    from mmvis.checkpoint.summary import summarise

    print(summarise(args.checkpoint, args.config, read_options(args), args.trust_code))
