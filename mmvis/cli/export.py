"""Write a checkpoint's weights alone, for sharing or for the original code."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmvis.cli.options import add_flag


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("checkpoint", help="an mmvis checkpoint")
    parser.add_argument("out", type=Path, help="a .safetensors or .pth file")
    add_flag(parser, "original", action="store_true", help="use the original's key names")


def run(args: Namespace) -> None:
    from mmvis.checkpoint.export import export
    from mmvis.checkpoint.sources import fetch
    from mmvis.checkpoint.weights import read_weights

    export(read_weights(fetch(args.checkpoint)), args.out, args.original)
    print(args.out)
