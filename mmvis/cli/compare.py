"""Compare training runs in one table and one plot, with the settings that differ."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmvis.cli.options import add_flag


def configure(parser: ArgumentParser) -> None:
    """Adds the arguments of `mmvis compare`."""
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="work directories")
    add_flag(
        parser,
        "out",
        type=Path,
        default=Path("comparison"),
        help="for the table and the plot (default: %(default)s)",
    )


def run(args: Namespace) -> None:
    """Writes the table and the plot, and prints the table."""
    from mmvis.evaluation.comparison import PLOT, TABLE, compare

    print(compare(args.runs, args.out))
    print(f"\nSee {args.out / TABLE} and {args.out / PLOT}")
