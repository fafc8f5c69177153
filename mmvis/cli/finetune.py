"""Train on a folder of your own labels, with a schedule that fits its size, and score it."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmvis.base.garbage import uncollected
from mmvis.cli.options import (
    add_flag,
    add_options,
    add_ranks,
    add_seed_and_restart,
    add_size,
    add_tensorboard,
    add_trust,
    count,
    fraction,
    is_sweep,
    print_path,
    read_options,
    start_ranks,
)
from mmvis.config import Config


def configure(parser: ArgumentParser) -> None:
    """Adds the arguments of `mmvis finetune`."""
    parser.add_argument(
        "data", type=Path, help="a folder from mmvis convert, or an annotation file"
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
        help="train for N steps (default: 12 epochs, or 1200 to 1500 steps if that is more)",
    )
    add_size(parser, "one that suits the objects")
    add_flag(
        parser,
        "work_dir",
        metavar="DIR",
        help="for checkpoints and logs (default: work_dirs/<the folder's name>)",
    )
    add_flag(
        parser,
        "load_from",
        metavar="WEIGHTS",
        help="start from these weights (default: the config's)",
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
        help="only write the fitted config, as for mmvis submit",
    )
    add_options(parser)
    add_tensorboard(parser)
    add_trust(parser)
    add_ranks(parser)


def run(args: Namespace) -> None:
    """Fits a config to the labels, and either saves it or trains and prints the scores."""
    if is_sweep(args):
        from mmvis.cli.sweep import plan_sweep, run_sweep

        return run_sweep(args, plan_sweep(args, _fit_config, "data.val."))
    read_options(args)  # so that a faulty one is refused once, and not by every rank
    start_ranks(args)
    with uncollected():
        from mmvis.pipelines.finetune import save_config, train_and_score

    config = _fit_config(args)
    if args.dry_run:
        print_path(save_config(config))
    elif scores := train_and_score(config, args.restart)[1]:
        print(scores)


def _fit_config(args: Namespace) -> Config:
    from mmvis.training.finetune_config import SHARE, fit_config

    options = read_options(args, "work_dir", "load_from", "seed")
    options |= {SHARE: args.picture_share} if args.picture_share else {}
    return fit_config(
        args.data,
        args.config,
        options,
        args.steps,
        args.trust_code,
        args.restart,
        args.pictures,
        args.size,
    )
