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

_KEYS = {
    "size": "data.test.img_scale",
    "min_score": "test_cfg.detection.score_thr",
    "max_objects": "test_cfg.detection.max_per_img",
    "max_age": "test_cfg.tracker.max_age",
}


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
        help="most objects in a frame (default: the model's own, or more for track --count)",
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
    given = {key: getattr(args, flag) for flag, key in _KEYS.items()}
    return read_options(args) | {key: value for key, value in given.items() if value is not None}
