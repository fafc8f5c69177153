"""Download a model, or the weights that a config starts from, for nodes without a network."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmvis.base.errors import MmvisError, suggestion
from mmvis.base.paths import CONFIGS
from mmvis.checkpoint.published import DEFAULT_MODEL, MODELS
from mmvis.cli.options import add_flag, add_options, print_path, read_config


def configure(parser: ArgumentParser) -> None:
    """Adds the arguments of `mmvis fetch`."""
    parser.add_argument(
        "config",
        nargs="?",
        default=DEFAULT_MODEL,
        metavar="MODEL|CONFIG",
        help="a name from mmvis models, a URL, hf://OWNER/REPOSITORY, or a config "
        "(default: %(default)s)",
    )
    add_options(parser)
    add_flag(
        parser, "load_from", metavar="WEIGHTS", help="fetch these weights in place of the config's"
    )


def run(args: Namespace) -> None:
    """Downloads the weights unless they are cached, and prints their path."""
    from mmvis.checkpoint.sources import fetch

    if args.config in MODELS or "://" in args.config:
        print_path(fetch(args.load_from or args.config))
        return
    names = [*MODELS, *(file.stem for file in CONFIGS.glob("*.py"))]
    if args.config == Path(args.config).stem and args.config not in names:
        raise MmvisError(
            f"There is no model or config {args.config}. {suggestion(args.config, names)}"
        )
    config = read_config(args, "load_from")
    from mmvis.checkpoint.start import fetch_start

    path = fetch(config.resume_from) if config.resume_from else fetch_start(config)
    if path:
        print_path(path)
    else:
        print("This config starts from no weights.")
