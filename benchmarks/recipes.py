"""Trains variants of a config over seeds, and prints the mean and spread of their scores.

Variants that train alike share their runs and detections, and a finished run is never repeated.
"""

import argparse
import threading
import zlib
from itertools import chain
from operator import attrgetter
from pathlib import Path

import msgspec
from msgspec.structs import replace

from benchmarks.commands import mmvis
from benchmarks.seeds import add_seed_flags, over_seeds
from mmvis import load_config
from mmvis.base.files import write_json
from mmvis.config import PLUS_CONFIG, Config
from mmvis.config.loader import parse_option
from mmvis.evaluation import SURE_SCORE, score
from mmvis.labels.checking import read_checked_annotations
from mmvis.labels.dataset import open_dataset
from mmvis.labels.holdout import hold_out
from mmvis.labels.layouts import find_annotations
from mmvis.tracking.cache import load_detections, origin_of
from mmvis.tracking.linking import link_video
from mmvis.tracking.results import PLAIN_RESULTS, LinkedVideo, to_results

Options = dict[str, object]

# The settings in which the plus recipe differs from the default.
GROUPS = {
    "tracker": ("test_cfg.tracker", "test_cfg.rcnn.max_covered"),
    "geometry": ("model.geometry",),
    "optimisation": ("optimizer", "lr_config", "train_cfg.rcnn.match_negatives"),
    "augmentation": ("data.train.img_scale", "data.train.least_crop", "data.train.colour_jitter"),
    "crowds": ("data.train.ignore_crowds",),
}
NAMED = {"default": (), **GROUPS, "plus": tuple(chain(*GROUPS.values()))}


def options_of(variant: str) -> Options:
    """A variant joins changes with +. Each is a name from NAMED, or KEY=VALUE."""
    plus, options = load_config(PLUS_CONFIG), Options()
    for change in variant.split("+"):
        if change in NAMED:
            options |= {key: msgspec.to_builtins(attrgetter(key)(plus)) for key in NAMED[change]}
        else:
            options |= dict([parse_option(change)])
    return options


def files_of(config: Config, root: Path) -> tuple[Path, Path]:
    """Its checkpoint and its detections, each shared by the configs that would give the same."""
    values = msgspec.to_builtins(config)
    detection = msgspec.to_builtins(config.test_cfg.detection)
    values["test_cfg"] = values["test_cfg"].get("rpn")  # Training may use these proposals.
    run, found = (f"{zlib.crc32(msgspec.json.encode(x)):08x}" for x in (values, detection))
    return root / run / "latest.pth", root / run / f"{found}.npz"


def train_and_detect(config: Config, root: Path, trained: set[Path]) -> None:
    """Makes the config's detections if they are missing. `trained` lists finished checkpoints."""
    checkpoint, kept = files_of(config, root)
    if not kept.exists():
        file = kept.with_suffix(".json")
        write_json(file, replace(config, work_dir=str(kept.parent)))
        if checkpoint not in trained:
            mmvis("train", file)
        mmvis("test", file, checkpoint, "--detections", kept)
    trained.add(checkpoint)


def figures(config: Config, root: Path) -> dict[str, float]:
    checkpoint, kept = files_of(config, root)
    annotations = read_checked_annotations(find_annotations(config.data.test.sources[0][0]))
    found = load_detections(kept, origin_of(config, checkpoint, annotations), config, annotations)
    tracker = config.test_cfg.tracker
    tracked = list(map(LinkedVideo, annotations.videos, (link_video(tracker, x) for x in found)))
    # Weighting by length would push short tracks under SURE_SCORE, and so hide their switches.
    plain = replace(tracker, **PLAIN_RESULTS)
    identity = score(to_results(tracked, annotations, plain), True, SURE_SCORE).identity
    return {
        "AP": 100 * score(to_results(tracked, annotations, tracker)).summary["AP"],
        "HOTA": 100 * identity["HOTA"],
        "Switches": identity["switches"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Changes: {', '.join(NAMED)}")
    parser.add_argument("config")
    parser.add_argument("variants", nargs="+", help="changes or KEY=VALUE, joined by +")
    add_seed_flags(parser, "recipes")
    parser.add_argument(
        "--tune", action="store_true", help="score a quarter of the training videos"
    )
    parser.add_argument("--cfg-options", nargs="+", default=[])
    args = parser.parse_args()
    common = dict(map(parse_option, args.cfg_options))
    if args.tune:
        dataset = open_dataset(*load_config(args.config, common).data.train.sources[0])
        folder = args.out / f"split_{dataset.annotations.checksum:08x}"
        train, held = hold_out(dataset.annotations, folder, dataset.image_root, None, fraction=0.25)
        for split, file in (("train", train), ("val", held), ("test", held)):
            common |= {f"data.{split}.ann_file": file, f"data.{split}.img_prefix": ""}

    configs = {
        (name, seed): load_config(args.config, common | options_of(name) | {"seed": seed})
        for name in args.variants
        for seed in args.seeds
    }
    locks = {files_of(config, args.out)[0]: threading.Lock() for config in configs.values()}
    trained = set[Path]()

    def run(variant: str, seed: int) -> dict[str, float]:
        config = configs[variant, seed]
        with locks[files_of(config, args.out)[0]]:
            train_and_detect(config, args.out, trained)
        return figures(config, args.out)

    over_seeds(run, args.variants, args)


if __name__ == "__main__":
    main()
