"""Compile the CUDA kernels ahead of time, for the architectures of TORCH_CUDA_ARCH_LIST.

It needs no GPU. ./compile.sh is this same command.
"""

from argparse import ArgumentParser, Namespace

from mmvis.cli.options import print_path


def configure(parser: ArgumentParser) -> None:
    """Adds nothing, since `mmvis compile` takes no arguments."""


def run(args: Namespace) -> None:
    """Compiles the kernels, and prints the path of each binary."""
    from mmvis.ops.compiler import compile_all

    for path in compile_all():
        print_path(path)
