"""Trains variants of a config over seeds, and prints the mean and spread of their scores.

Variants that train alike share their runs and detections, and a finished run is never repeated.
"""

import argparse
import subprocess
import sys
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean, stdev

import msgspec

from mmvis import load_config
from mmvis.config import Config, with_options
from mmvis.config.loader import parse_option
from mmvis.data.dataset import open_dataset
from mmvis.data.holdout import hold_out
from mmvis.data.layouts import find_annotations
from mmvis.data.measures import load_annotations
from mmvis.evaluation import score
from mmvis.inference import detections
from mmvis.inference.tracks import TrackedVideo, link_video, to_results

Options = dict[str, object]

MIN_SCORE = 0.3  # of the tracks that count in HOTA and the switches
CHANGES: dict[str, Options] = {
    "default": {},
    # The tracker
    "reassign": {"test_cfg.tracker.conflicts": "reassign"},
    "mean": {"test_cfg.tracker.momentum": 0.7},
    "classes": {"test_cfg.tracker.classes_per_track": 3},
    "length": {"test_cfg.tracker.length_power": 0.5},
    "expiry": {"test_cfg.tracker.max_age": 10},
    # Geometry
    "aligned": {"model.geometry": "mmdetection"},
    # Augmentation
    "scales": {"data.train.img_scale": [(512, 288), (704, 396)]},
    "crops": {"data.train.least_crop": 0.6},
    "colours": {"data.train.colour_jitter": 0.3},
    "overhead": {"data.train.overhead": True},
    # Optimisation
    "adamw": {"optimizer": {"_delete_": True, "type": "AdamW", "lr": 1e-4, "weight_decay": 0.05}},
    "cosine": {"lr_config.policy": "cosine", "lr_config.step": None},
    "average": {"optimizer_config.average": 0.999},
    "contrast": {"train_cfg.rcnn.match_negatives": "batch"},
}


def options_of(variant: str) -> Options:
    """A variant joins changes with +. Each is a name from CHANGES, or KEY=VALUE."""
    parts = (
        CHANGES[own] if own in CHANGES else dict([parse_option(own)]) for own in variant.split("+")
    )
    return {key: value for part in parts for key, value in part.items()}


def run_of(config: Config, root: Path) -> Config:
    """The config less its tracker, with a work directory that only the same settings share."""
    values = msgspec.to_builtins(config)
    del values["test_cfg"]["tracker"]
    del values["model"]["track_head"]["match_coeff"]
    name = f"{zlib.crc32(msgspec.json.encode(values)):08x}"
    return with_options(values, {"work_dir": str(root / name)}, "A variant")


def train_and_detect(work_dir: str, run: Config) -> None:
    path = Path(work_dir)
    if not (path / "detections.npz").exists():
        path.mkdir(parents=True, exist_ok=True)
        (path / "config.json").write_bytes(msgspec.json.encode(run))
        kept = (path / "latest.pth", "--detections", path / "detections.npz")
        for command, *rest in (("train",), ("test", *kept)):
            arguments = [sys.executable, "-m", "mmvis", command, path / "config.json", *rest]
            if (
                done := subprocess.run(list(map(str, arguments)), capture_output=True, text=True)
            ).returncode:
                raise SystemExit(done.stderr)


def figures(config: Config, run: Config) -> dict[str, float]:
    path, annotations = (
        Path(run.work_dir),
        load_annotations(find_annotations(run.data.test.sources[0][0])),
    )
    origin = detections.origin(run, path / "latest.pth", annotations)
    found = detections.load(path / "detections.npz", origin, annotations)
    linked = (link_video(config, frames) for frames in found)
    tracked = list(map(TrackedVideo, annotations.videos, linked))
    scores = score(to_results(tracked, annotations, config.test_cfg.tracker), True, MIN_SCORE)
    identity = scores.identity
    return {
        "AP": 100 * scores.summary["AP"],
        "HOTA": 100 * identity["HOTA"],
        "Switches": identity["switches"],
    }


def spread(values: Sequence[float]) -> str:
    return f"{fmean(values):.1f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Changes: {', '.join(CHANGES)}")
    parser.add_argument("config")
    parser.add_argument("variants", nargs="+", help="changes or KEY=VALUE, joined by +")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument(
        "--tune", action="store_true", help="score a quarter of the training videos"
    )
    parser.add_argument("--at-once", type=int, default=1, help="runs that share the machine")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/recipes"))
    parser.add_argument("--cfg-options", nargs="+", default=[])
    args = parser.parse_args()
    common = dict(map(parse_option, args.cfg_options))
    if args.tune:
        dataset = open_dataset(*load_config(args.config, common).data.train.sources[0])
        folder = args.out / f"split_{dataset.annotations.checksum:08x}"
        train, held = hold_out(dataset.annotations, 0.25, 0, folder, dataset.image_root)
        for split, file in (("train", train), ("val", held), ("test", held)):
            common |= {f"data.{split}.ann_file": file, f"data.{split}.img_prefix": ""}

    table = {
        variant: [
            load_config(args.config, common | options_of(variant) | {"seed": s}) for s in args.seeds
        ]
        for variant in args.variants
    }
    runs = [run_of(config, args.out) for configs in table.values() for config in configs]
    distinct = {run.work_dir: run for run in runs}
    with ThreadPoolExecutor(args.at_once) as pool:
        list(pool.map(train_and_detect, distinct, distinct.values()))
    print("| Variant | AP | HOTA | Switches |\n|---|---|---|---|")
    for variant, configs in table.items():
        rows = [figures(config, run_of(config, args.out)) for config in configs]
        cells = (spread([row[key] for row in rows]) for key in rows[0])
        print(f"| {variant} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
