"""The flags that set up a model for footage, which `track` and `export` share."""

from argparse import ArgumentParser, Namespace

from mmvis.cli.options import (
    add_flag,
    add_options,
    add_size,
    add_trust,
    count,
    fraction,
    natural,
    read_options,
)


def add_model_flags(parser: ArgumentParser) -> None:
    add_flag(parser, "classes", nargs="+", metavar="NAME", help="keep only these")
    add_flag(
        parser,
        "min_score",
        type=fraction,
        metavar="S",
        help="least score of a detection (default: 0.3, not the checkpoint's own)",
    )
    add_flag(
        parser,
        "max_objects",
        type=count,
        metavar="N",
        help="most objects in a frame (default: all that it holds; for export, the model's own)",
    )
    add_flag(
        parser,
        "max_age",
        type=natural,
        metavar="N",
        help="frames that a track may go unseen (default: 30 for VidEoMT, 150 for an R-CNN)",
    )
    add_size(parser, "the model's own")
    add_flag(parser, "config", help="a file of settings, in place of those that the model brings")
    add_options(parser)
    add_trust(parser)


def read_model_options(args: Namespace) -> dict[str, object]:
    from mmvis.config.footage import footage_keys

    flags = args.size, args.min_score, args.max_objects, args.max_age
    return read_options(args) | footage_keys(*flags)
