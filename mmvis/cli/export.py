"""Write a model as an ONNX file, or its weights alone, for sharing or for the original code.

The flags from --classes on are those of mmvis track, and apply only to ONNX files.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmvis.base.errors import MmvisError
from mmvis.base.paths import is_onnx
from mmvis.cli.options import WEIGHTS, add_flag, add_model_flags, print_path, read_model_options


def configure(parser: ArgumentParser) -> None:
    """Adds the arguments of `mmvis export`."""
    parser.add_argument("checkpoint", help=WEIGHTS)
    parser.add_argument("out", type=Path, help="an .onnx, .safetensors or .pth file")
    add_flag(
        parser,
        "original",
        action="store_true",
        help="name the weights as the original MaskTrack R-CNN code does",
    )
    add_model_flags(parser)


def run(args: Namespace) -> None:
    """Writes the file that the name's suffix asks for, and prints its path."""
    options = read_model_options(args)
    if is_onnx(args.out):
        if args.original:
            raise MmvisError("--original is for weights. Leave it out, or end the name in .pth.")
        from mmvis.inference.loading import ModelChoice
        from mmvis.pipelines.model_export import export_onnx

        choice = ModelChoice(args.checkpoint, args.classes, args.config, options, args.trust_code)
        export_onnx(choice, args.out)
    else:
        if options or args.classes or args.config:
            raise MmvisError(
                f"{args.out} would hold the weights as they are. Leave the settings out, or end "
                "the name in .onnx."
            )
        from mmvis.checkpoint.export import export
        from mmvis.checkpoint.sources import fetch
        from mmvis.checkpoint.weights import read_weights

        export(read_weights(fetch(args.checkpoint)), args.out, args.original)
    print_path(args.out)
