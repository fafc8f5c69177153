"""Check this machine's driver, torch, GPUs and kernels, and name the remedy for each fault."""

from argparse import ArgumentParser, Namespace

from mmvis.cli.options import add_flag, add_ranks, start_ranks


def configure(parser: ArgumentParser) -> None:
    """Adds the arguments of `mmvis doctor`."""
    add_ranks(parser)
    add_flag(
        parser,
        "backend",
        choices=["nccl", "gloo"],
        default="nccl",
        help="the backend of the trial all-reduce (default: nccl)",
    )


def run(args: Namespace) -> None:
    """Starts the ranks, if there are to be several, and prints each node's report."""
    start_ranks(args)
    from mmvis.cluster.doctor import examine

    examine(args.backend, print)
