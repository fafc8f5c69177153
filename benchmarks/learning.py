"""Trains a config under several seeds with the real commands, and scores both splits."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

from benchmarks.commands import mmvis
from benchmarks.seeds import add_seed_flags, over_seeds
from mmvis import load_config
from mmvis.config.loader import parse_option
from mmvis.config.schema import SplitConfig
from mmvis.evaluation import evaluate
from mmvis.evaluation.runs import read_records
from mmvis.labels.layouts import find_annotations
from mmvis.training.workdir import WorkDir


def run_seed(name: str, options: list[str], seed: int, root: Path) -> dict[str, float]:
    config = load_config(name, dict(map(parse_option, options)))
    work_dir = WorkDir(root / str(seed))

    start = time.perf_counter()
    mmvis("train", name, "--work_dir", work_dir.path, "--cfg-options", f"seed={seed}", *options)
    records = [record for record in read_records(work_dir.metrics) if record["mode"] == "train"]
    last = [r["loss"] for r in records if r["epoch"] == records[-1]["epoch"] and not r["skipped"]]
    figures = {"train (s)": time.perf_counter() - start, "last loss": fmean(last)}
    # A spike after the warm-up can wreck a pretrained backbone, however well the run then ends.
    warm = [r for r in records[config.lr_config.warmup_iters :] if not r["skipped"]]
    figures["peak loss"] = max((record["loss"] for record in warm), default=float("nan"))
    figures["skipped"] = sum(record["skipped"] for record in records)

    def test(title: str, split: SplitConfig) -> tuple[str, float]:
        out, (ann_file, img_prefix) = work_dir.path / f"{title}.json", split.sources[0]
        data = (f"data.test.ann_file={ann_file}", f"data.test.img_prefix={img_prefix}")
        mmvis("test", name, work_dir.latest, "--out", out, "--cfg-options", *data, *options)
        return f"{title} AP", 100 * evaluate(find_annotations(ann_file), out).summary["AP"]

    with ThreadPoolExecutor() as pool:
        return figures | dict(
            pool.map(test, ("train", "valid"), (config.data.train, config.data.val))
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    add_seed_flags(parser, "learning")
    parser.add_argument("--cfg-options", nargs="+", default=[])
    args = parser.parse_args()
    over_seeds(lambda name, s: run_seed(name, args.cfg_options, s, args.out), [args.config], args)


if __name__ == "__main__":
    main()
