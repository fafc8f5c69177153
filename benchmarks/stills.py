"""Fine-tunes on labelled videos, and on single frames of them, and scores both as trackers."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.commands import mmvis
from benchmarks.seeds import add_seed_flags, over_seeds
from mmvis.base.files import write_json
from mmvis.evaluation import SURE_SCORE, evaluate
from mmvis.labels.annotations import Annotations, Video
from mmvis.labels.dataset import open_dataset
from mmvis.masks import rle


def frames_of(annotations: Annotations) -> list[tuple[Video, int]]:
    return [(video, at) for video in annotations.videos for at in range(len(video.file_names))]


def as_coco(annotations: Annotations, frames: Sequence[tuple[Video, int]]) -> dict[str, Any]:
    """Pictures, of which nothing tells the videos or the tracks. Crowds are left out."""
    images, records = list[object](), list[object]()
    for image, (video, at) in enumerate(frames, 1):
        size = {"width": video.width, "height": video.height}
        images.append({"id": image, "file_name": video.file_names[at], **size})
        for track in video.tracks:
            if not track.crowd and at in track.visible_frames:
                mask = video.boundaries(track.masks[at])
                records.append(
                    {
                        "id": len(records) + 1,
                        "image_id": image,
                        "category_id": track.category_id,
                        "iscrowd": 0,
                        "bbox": rle.bounding_box(mask, video.height),
                        "area": rle.area(mask),
                        "segmentation": rle.encode(mask, video.height, video.width),
                    }
                )
    categories = [{"id": id_, "name": name} for id_, name in annotations.categories.items()]
    return {"images": images, "annotations": records, "categories": categories}


def write_stills(videos: Path, every: int, folder: Path) -> Path:
    dataset = open_dataset(str(videos), "")
    frames = frames_of(dataset.annotations)[::every]
    write_json(file := folder / "instances.json", as_coco(dataset.annotations, frames))
    if not (images := folder / "images").exists():
        images.symlink_to(dataset.image_root.resolve())
    return file


def scores(training: Path, validation: Path, run: Path, flags: list[object]) -> dict[str, float]:
    mmvis("finetune", training, "--work-dir", run, *flags)
    results, split = run / "validation.json", f"data.test.ann_file={validation.absolute()}"
    config, checkpoint = run / "finetune.json", run / "latest.pth"
    mmvis("test", config, checkpoint, "--out", results, "--cfg-options", split)
    found = evaluate(validation, results, identity=True, min_score=SURE_SCORE)
    return {"HOTA": 100 * found.identity["HOTA"], "AP": 100 * found.summary["AP"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to finetune.")
    parser.add_argument("training", type=Path, help="a YouTube-VIS file")
    parser.add_argument("validation", type=Path)
    parser.add_argument("--every", type=int, default=5, help="take one frame in so many")
    add_seed_flags(parser, "stills")
    args, flags = parser.parse_known_args()
    sets = {"videos": args.training, "frames": write_stills(args.training, args.every, args.out)}

    def run(name: str, seed: int) -> dict[str, float]:
        place = args.out / f"{name}_{seed}"
        return scores(sets[name], args.validation, place, ["--seed", seed, *flags])

    means = over_seeds(run, sets, args)
    if whole := means["videos"]["HOTA"]:
        print(f"Single frames give {means['frames']['HOTA'] / whole:.0%} of the videos' HOTA.")


if __name__ == "__main__":
    main()
