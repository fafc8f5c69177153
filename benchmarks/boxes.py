"""Gives `convert --segment` only the boxes of labelled videos, and scores the masks it makes."""

import argparse
import shutil
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean, median

from benchmarks.commands import mmvis
from benchmarks.stills import as_coco, frames_of
from mmvis.base.files import write_json
from mmvis.base.paths import LABELS
from mmvis.labels.annotations import read_annotations
from mmvis.labels.dataset import open_dataset
from mmvis.masks import rle


def ious(file: Path, every: int, flags: list[str], root: Path) -> list[float]:
    """For each true mask. Those of a frame that was left out count as 0."""
    dataset = open_dataset(str(file), "")
    content = as_coco(dataset.annotations, frames_of(dataset.annotations)[::every])
    truth = defaultdict[int, list[rle.Rle]](list)
    for record in content["annotations"]:
        truth[record["image_id"]].append(record.pop("segmentation"))
    (root / "images").mkdir()
    for image in content["images"]:  # named by its id, by which it is known again below
        frame = dataset.image_root / image["file_name"]
        image["file_name"] = f"{image['id']}{frame.suffix}"
        shutil.copyfile(frame, root / "images" / image["file_name"])
    write_json(root / "boxes.json", content)
    mmvis("convert", root / "boxes.json", root / "out", "--segment", *flags)
    found = []
    for picture in read_annotations(root / "out" / LABELS).videos:
        shape = picture.height, picture.width
        for track, mask in zip(picture.tracks, truth.pop(int(picture.name)), strict=True):
            ours = rle.to_bitmap(picture.boundaries(track.masks[0]), *shape)
            true = rle.to_bitmap(rle.decode(mask), *shape)
            found.append((ours & true).sum() / (ours | true).sum())
    return found + [0.0] * sum(map(len, truth.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to convert.")
    parser.add_argument("annotations", nargs="+", type=Path, help="YouTube-VIS files")
    parser.add_argument("--every", type=int, default=1, help="take one frame in so many")
    args, flags = parser.parse_known_args()
    rows, began = {}, time.perf_counter()
    for file in args.annotations:
        with tempfile.TemporaryDirectory() as scratch:
            rows[file.name] = ious(file, args.every, flags, Path(scratch))
    rows["all"] = [iou for found in rows.values() for iou in found]
    print("| File | Masks | Mean IoU | Median | Under 0.5 |\n|---|---|---|---|---|")
    for name, found in rows.items():
        poor = sum(iou < 0.5 for iou in found)
        print(f"| {name} | {len(found)} | {fmean(found):.3f} | {median(found):.3f} | {poor} |")
    print(f"{time.perf_counter() - began:.0f} s")


if __name__ == "__main__":
    main()
