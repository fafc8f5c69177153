"""Compare training runs: the mean and the spread of each setting's scores, in tables and a plot.

It finds the runs in the folders at any depth, and groups those that differ only in their seed. For
each group it gives the number of scored runs (n), and the mean and sample standard deviation of AP,
AP50, AP75, AR1, AR10 and HOTA, from 0 to 100. A row shows the settings that differ between the
groups. If there are more than three of those, it shows the group's folder.

A run counts with the scores after its last step, from validation or from mmvis test, whichever came
later. A run that failed, is still going or was never scored is left out with a warning.

The files:

- groups.md and groups.tex hold the table. The LaTeX needs the booktabs package.
- groups.csv has the unrounded figures, in columns such as AP and AP_std, and every setting that
  differs.
- runs.csv has each run's steps, minutes of training, group and settings, and its final and best
  scores from 0 to 1.
- runs.png plots loss, AP and HOTA. It shows each group's mean, in a band from its lowest run to its
  highest.

What sets groups apart:

Any key of the config does, except those for logging, saving, the loaders and the place of equal
labels. So do these columns:
- held_out differs if the runs were scored on other videos or labels. It is unknown for the scores
  of releases 0.1.0 and 0.2.0, until you test the run again.
- training_labels differs if the content of the training annotations does.
- step_pairs differs if a step had another size, as it has on another number of GPUs.
- code.MODULE differs if the file of a part of your own does. A change of mmvis itself is not
  noticed.
"""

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
        help="how to print the table (default: %(default)s, which also lists each run)",
    )
    add_flag(
        parser,
        "out",
        type=Path,
        default=Path("comparison"),
        help="the folder for the tables and the plot (default: %(default)s)",
    )


def run(args: Namespace) -> None:
    """Writes the tables and the plot, and prints a table."""
    from mmvis.evaluation.comparison import compare

    print(compare(args.runs, args.out, args.format), end="")
