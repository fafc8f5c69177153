"""Score a results file: the official twelve numbers, then AP per class."""

from argparse import ArgumentParser, Namespace


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("annotations", help="a YouTube-VIS annotation file with labels")
    parser.add_argument("results", help="a YouTube-VIS results file")


def run(args: Namespace) -> None:
    from mmvis.evaluation import evaluate

    print(evaluate(args.annotations, args.results))
