"""Check this machine's driver, torch, GPUs and kernels, and name the remedy for each fault.

It shows the driver, torch's CUDA version and architectures, each GPU, cuDNN and NCCL. It compares
the GPU's kernels with their CPU versions, and runs a convolution and a transformer block as
training does: in half precision, as CUDA graphs. With --gpus N or under a launcher, it also tries
an all-reduce.

It names the remedy for a torch without code for the GPU, an old driver, a CPU-only torch, a node
without a GPU, a cache that cannot be written, and too little shared memory. Training and testing
make the same checks first, without the trial runs.
"""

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
