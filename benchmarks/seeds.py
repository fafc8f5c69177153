"""Repeats the variants of an experiment over seeds, and prints each figure's mean and spread."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from math import isfinite
from pathlib import Path
from statistics import fmean, stdev

Figures = dict[str, float]


def add_seed_flags(parser: ArgumentParser, name: str) -> None:
    """Adds --seeds, --at-once and --out, whose default is work_dirs/`name`."""
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--at-once", type=int, default=1, help="runs that share the machine")
    parser.add_argument("--out", type=Path, default=Path("work_dirs", name))


def over_seeds(
    run: Callable[[str, int], Figures], variants: Iterable[str], args: Namespace
) -> dict[str, Figures]:
    """Calls `run` for each variant and seed, prints a table, and returns each variant's means."""
    means: dict[str, Figures] = {}
    pool = ThreadPoolExecutor(args.at_once)
    try:
        jobs = {name: [pool.submit(run, name, seed) for seed in args.seeds] for name in variants}
        print("| Variant | Figure | Mean | By seed |\n|---|---|---|---|")
        for name, futures in jobs.items():
            runs = [future.result() for future in futures]
            means[name] = {key: fmean(figures[key] for figures in runs) for key in runs[0]}
            for key, mean in means[name].items():
                values = [figures[key] for figures in runs]
                spread = f" ± {stdev(values):.2f}" if len(values) > 1 and isfinite(mean) else ""
                by_seed = ", ".join(f"{value:.2f}" for value in values)
                print(f"| {name} | {key} | {mean:.2f}{spread} | {by_seed} |", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    return means
