"""Compile the CUDA kernels ahead of time, for the architectures of TORCH_CUDA_ARCH_LIST."""

from argparse import ArgumentParser, Namespace

from mmvis.cli.options import print_path


def configure(parser: ArgumentParser) -> None:
    pass


def run(args: Namespace) -> None:
    from mmvis.ops.compiler import compile_all

    for path in compile_all():
        print_path(path)
