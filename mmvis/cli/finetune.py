"""Train on your own labels and score the model, or learn from raw footage with --count.

It fits a config to the labels, and saves that as finetune.json in the work directory. After an
interruption, the same command continues the run. mmvis train --help describes the work directory
and sweeps.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmvis.base.errors import MmvisError
from mmvis.base.garbage import uncollected
from mmvis.base.paths import LEARNT_LABELS
from mmvis.cli.options import (
    add_flag,
    add_options,
    add_ranks,
    add_seed_and_restart,
    add_size,
    add_tensorboard,
    add_trust,
    class_count,
    count,
    fraction,
    is_sweep,
    print_path,
    read_options,
    require_one_rank,
    start_ranks,
)
from mmvis.config import SMALL_CONFIG, Config


def configure(parser: ArgumentParser) -> None:
    """Adds the arguments of `mmvis finetune`."""
    parser.add_argument(
        "data",
        type=Path,
        nargs="+",
        help="a folder from mmvis convert, or an annotation file; with --count, videos",
    )
    add_flag(
        parser,
        "count",
        action="append",
        default=[],
        type=class_count,
        metavar="[CLASS=]N",
        help="make the labels from the background: each video shows N animals to a fixed camera",
    )
    add_flag(
        parser,
        "pictures",
        type=Path,
        metavar="DATA",
        help="labelled still pictures to train on as well",
    )
    add_flag(
        parser,
        "picture_share",
        type=fraction,
        metavar="F",
        help="the pictures' share of the samples (default: each counts as a frame)",
    )
    add_flag(
        parser,
        "steps",
        type=count,
        help="train for N steps (default: 12 epochs, or 1200 to 3000 steps if that is more)",
    )
    add_size(parser, "one that suits the objects")
    add_flag(
        parser,
        "work_dir",
        metavar="DIR",
        help="the folder for checkpoints and logs (default: work_dirs/NAME, after the data's name)",
    )
    add_flag(
        parser,
        "load_from",
        metavar="WEIGHTS",
        help="start from these weights. A checkpoint of mmvis brings its own config (default: the "
        "config's weights)",
    )
    add_flag(
        parser,
        "config",
        help="the network and recipe (default: that of --load-from, else what suits the labels)",
    )
    add_seed_and_restart(parser)
    add_flag(
        parser,
        "dry_run",
        action="store_true",
        help="only write the fitted config, for mmvis submit. The model is picked as for a GPU",
    )
    add_options(parser)
    add_tensorboard(parser)
    add_trust(parser)
    add_ranks(parser)


def run(args: Namespace) -> None:
    """Fits a config to the labels, and either saves it or trains and prints the scores."""
    from mmvis.video.footage import VIDEO_SUFFIXES

    if args.count:
        _label_videos(args)
    elif args.data[1:] or args.data[0].suffix.lower() in VIDEO_SUFFIXES:
        raise MmvisError(
            "finetune takes one set of labels, and mmvis convert merges several. To learn from "
            "videos that have no labels, add --count N with the number of animals."
        )
    if is_sweep(args):
        from mmvis.cli.sweep import plan_sweep, run_sweep

        return run_sweep(args, plan_sweep(args, _fit_config, "data.val."))
    read_options(args)  # so that a faulty one is refused once, and not by every rank
    start_ranks(args)
    with uncollected(for_good=True):
        from mmvis.pipelines.finetune import save_config, train_and_score

    config = _fit_config(args)
    if args.dry_run:
        print_path(save_config(config))
    elif scores := train_and_score(config, args.restart)[1]:
        print(scores)


def _label_videos(args: Namespace) -> None:
    """Labels the videos in `args`, and leaves the labels there in their place."""
    require_one_rank(args, "--count")
    if is_sweep(args):
        raise MmvisError(
            "A sweep needs labels. Make them by --count with --dry-run, and sweep over that folder."
        )
    read_options(args)
    from mmvis.pipelines.learn import make_labels
    from mmvis.pipelines.sources import find_sources

    videos = [copies[0] for copies in find_sources(args.data).values()]
    first = args.data[0].resolve()
    args.work_dir = args.work_dir or str(
        Path("work_dirs", first.stem if first.is_file() else first.name)
    )
    make_labels(videos, args.count, work_dir := Path(args.work_dir).expanduser())
    args.data = [work_dir / LEARNT_LABELS]
    args.config = args.config or (None if args.load_from else SMALL_CONFIG)


def _fit_config(args: Namespace) -> Config:
    from mmvis.training.finetune_config import SHARE, fit_config

    options = read_options(args, "work_dir", "load_from", "seed")
    options |= {SHARE: args.picture_share} if args.picture_share else {}
    return fit_config(
        args.data[0],
        args.config,
        options,
        args.steps,
        args.trust_code,
        args.restart,
        args.pictures,
        args.size,
        is_for_gpu=args.dry_run,
    )
