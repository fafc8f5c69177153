"""Arguments that several commands share."""

from argparse import ArgumentParser, Namespace
from typing import Any

from mmvis.config import Config, load_config
from mmvis.config.loader import parse_option
from mmvis.errors import MmvisError


def add_flag(parser: ArgumentParser, name: str, **settings: Any) -> None:
    """A flag that may be spelt with `_`, as in the original, or with `-`."""
    spellings = dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}"])
    parser.add_argument(*spellings, **settings)


def add_config(parser: ArgumentParser) -> None:
    parser.add_argument("config", help="a config file, or the name of a shipped one")
    add_options(parser)


def add_options(parser: ArgumentParser) -> None:
    add_flag(
        parser,
        "cfg_options",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="override settings, as in optimizer.lr=0.01",
    )


def read_config(args: Namespace, *flags: str) -> Config:
    """The config with its options, and with those of the named flags that were given."""
    options = dict(map(parse_option, args.cfg_options))
    for flag in flags:
        if (value := getattr(args, flag)) is not None:
            options[flag] = None if str(value).lower() == "none" else value
    return load_config(args.config, options)


def require_one_process(args: Namespace, **expected: object) -> None:
    for flag, value in expected.items():
        if getattr(args, flag) != value:
            raise MmvisError(
                f"--{flag} {getattr(args, flag)} is not supported: mmvis runs as one process on "
                "one GPU. Leave the flag out."
            )
