"""Cross-validates `mmvis finetune` over all the labelled videos of a small data set.

Each video is tracked by a model that did not train on it, and all videos are then scored together.
"""

import argparse
import json
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.commands import mmvis
from benchmarks.seeds import Figures, add_seed_flags, over_seeds
from mmvis import evaluate
from mmvis.base.files import read_json, write_json
from mmvis.base.paths import FRAMES, RESULTS
from mmvis.config.sweep import folder_of
from mmvis.evaluation import SURE_SCORE
from mmvis.labels.dataset import open_dataset

Labels = dict[str, Any]  # as an annotation file holds them
Record = dict[str, Any]


def pool_splits(data: Path, splits: list[str], frames: Path) -> Labels:
    """Joins the splits' labels under new ids, and links their frames into one folder."""
    pooled: Labels = {"videos": [], "annotations": []}
    frames.mkdir(parents=True, exist_ok=True)
    for split in splits:
        dataset = open_dataset(str(data / f"{split}.json"), "")
        labels = read_json(dataset.annotations.path, Labels)
        if pooled.setdefault("categories", labels["categories"]) != labels["categories"]:
            raise SystemExit(f"The splits of {data} list different categories.")
        (frames / split).unlink(missing_ok=True)
        (frames / split).symlink_to(dataset.image_root.resolve())
        ids = {x["id"]: id_ for id_, x in enumerate(labels["videos"], len(pooled["videos"]) + 1)}
        for video in labels["videos"]:
            names = [f"{split}/{name}" for name in video["file_names"]]
            pooled["videos"].append(video | {"id": ids[video["id"]], "file_names": names})
        for track in labels["annotations"]:
            new_ids = {"id": len(pooled["annotations"]) + 1, "video_id": ids[track["video_id"]]}
            pooled["annotations"].append(track | new_ids)
    return pooled


def deal_folds(labels: Labels, count: int) -> list[set[int]]:
    """Deals the videos out in the order of their rarest class, which spreads each class thinly."""
    classes = _classes_by_video(labels)
    videos_of = Counter(category for found in classes.values() for category in found)
    order = sorted(classes, key=lambda id_: sorted((videos_of[x], x) for x in classes[id_]))
    return [set(order[fold::count]) for fold in range(count)]


def of_videos(labels: Labels, ids: set[int]) -> Labels:
    videos = [video for video in labels["videos"] if video["id"] in ids]
    tracks = [track for track in labels["annotations"] if track["video_id"] in ids]
    return labels | {"videos": videos, "annotations": tracks}


def learnable_classes(labels: Labels, folds: list[set[int]]) -> set[int]:
    """Returns the classes that every fold's model has trained on: those in two folds or more."""
    classes = _classes_by_video(labels)
    folds_of = Counter(x for fold in folds for x in set().union(*(classes[id_] for id_ in fold)))
    return {category for category, count in folds_of.items() if count > 1}


def _classes_by_video(labels: Labels) -> dict[int, set[int]]:
    classes = {video["id"]: set[int]() for video in labels["videos"]}
    for track in labels["annotations"]:
        classes[track["video_id"]].add(track["category_id"])
    return classes


def write_truth(labels: Labels, folds: list[set[int]], out: Path) -> None:
    """Writes the labels of the learnable classes, and all labels as one class."""
    known, tracks = learnable_classes(labels, folds), labels["annotations"]
    by_class = [track for track in tracks if track["category_id"] in known]
    write_json(out / "by_class.json", labels | {"annotations": by_class})
    objects = [track | {"category_id": 1} for track in tracks]
    one_class = {"annotations": objects, "categories": [{"id": 1, "name": "object"}]}
    write_json(out / "one_class.json", labels | one_class)


def score_pooled(results: list[Record], out: Path) -> Figures:
    """Scores all folds' results. Without classes, a track counts once, with its best score."""
    listings = defaultdict[str, list[Record]](list)
    for record in results:
        listings[json.dumps([record["video_id"], record["segmentations"]])].append(record)
    objects = [max(x, key=lambda r: r["score"]) | {"category_id": 1} for x in listings.values()]
    agnostic = evaluate(out / "one_class.json", objects, identity=True, min_score=SURE_SCORE)
    return {
        "AP": 100 * evaluate(out / "by_class.json", results).summary["AP"],
        "class-agnostic AP": 100 * agnostic.summary["AP"],
        "HOTA": 100 * agnostic.identity["HOTA"],
    }


def run_folds(args: argparse.Namespace, out: Path, variant: str, seed: int) -> Figures:
    given = [*args.cfg_options, *([] if variant == "default" else variant.split("+"))]
    options = list({option.partition("=")[0]: option for option in given}.values())
    recipe = Path(Path(args.config).stem, f"steps={args.steps}")
    runs = out / recipe / folder_of(options) / f"seed={seed}"
    results = []
    for fold in (f"fold_{number}" for number in range(args.folds)):
        flags = ["--config", args.config, "--steps", args.steps, "--seed", seed]
        flags += ["--work-dir", runs / fold, "--cfg-options", "evaluation.interval=1000"]
        mmvis("finetune", out / fold, *flags, *options)
        results += read_json(runs / fold / RESULTS, list[Record])
    return score_pooled(results, out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with a training and a validation split")
    about = "default, or settings as in optimizer.lr=0.0002+ema_decay=0.99"
    parser.add_argument("variants", nargs="*", default=["default"], help=about)
    parser.add_argument("--config", default="videomt_small_few_labels")
    parser.add_argument("--steps", type=int, default=1200)
    parser.add_argument("--folds", type=int, default=4)
    parser.add_argument("--tune", action="store_true", help="leave the validation split out")
    add_seed_flags(parser, "cross_validation")
    parser.add_argument("--cfg-options", nargs="+", default=[])
    args = parser.parse_args()

    splits = ["train"] if args.tune else ["train", "valid"]
    out = args.out / f"{'+'.join(splits)}_in_{args.folds}"
    labels = pool_splits(args.data, splits, out / FRAMES)
    if not 2 <= args.folds <= len(labels["videos"]):
        parser.error(f"--folds must be from 2 to {len(labels['videos'])}, the number of videos")
    folds = deal_folds(labels, args.folds)
    if not (known := learnable_classes(labels, folds)):
        parser.error("no class is in two folds, so none can be learnt and then scored")
    write_truth(labels, folds, out)
    for number, held_out in enumerate(folds):
        folder, others = out / f"fold_{number}", set[int]().union(*folds) - held_out
        write_json(folder / "train.json", of_videos(labels, others))
        write_json(folder / "valid.json", of_videos(labels, held_out))
        if not (folder / FRAMES).exists():
            (folder / FRAMES).symlink_to(Path("..", FRAMES))
    names = ", ".join(x["name"] for x in labels["categories"] if x["id"] in known)
    print(f"{len(labels['videos'])} videos in {args.folds} folds. AP is the mean over: {names}\n")
    over_seeds(partial(run_folds, args, out), args.variants, args)


if __name__ == "__main__":
    main()
