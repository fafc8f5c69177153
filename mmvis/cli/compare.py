"""Compare training runs: the mean and the spread of each setting's scores, in tables and a plot."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmvis.cli.options import add_flag


def configure(parser: ArgumentParser) -> None:
    """Adds the arguments of `mmvis compare`."""
    about = "work directories, or folders that hold some, as a sweep's does"
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help=about)
    add_flag(
        parser,
        "format",
        choices=("text", "markdown", "latex", "csv"),
        default="text",
        help="how to print the table (default: %(default)s)",
    )
    add_flag(
        parser,
        "out",
        type=Path,
        default=Path("comparison"),
        help="for the tables and the plot (default: %(default)s)",
    )


def run(args: Namespace) -> None:
    """Writes the tables and the plot, and prints a table."""
    from mmvis.evaluation.comparison import compare

    print(compare(args.runs, args.out, args.format), end="")
