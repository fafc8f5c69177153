"""List the published models that can be given by name, with their classes and terms of use."""

from argparse import ArgumentParser, Namespace

from mmvis.checkpoint.published import catalogue


def configure(parser: ArgumentParser) -> None:
    """Adds nothing, since `mmvis models` takes no arguments."""


def run(args: Namespace) -> None:
    """Prints the table of published models."""
    print(catalogue())
