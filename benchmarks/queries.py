"""Times the query model at 448x800, beside transformers' version of it."""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch
from msgspec import to_builtins
from torch import Tensor

from benchmarks import workload
from benchmarks.kernels import milliseconds
from benchmarks.timing import time_inference, time_loaded_step, time_one_frame, with_memory
from mmvis import load_config
from mmvis.checkpoint.published import DEFAULT_MODEL
from mmvis.checkpoint.sources import fetch
from mmvis.checkpoint.weights import read_weights
from mmvis.config import Config, with_options
from mmvis.config.footage import footage_options
from mmvis.distributed.world import World
from mmvis.labels.dataset import open_dataset
from mmvis.ops.assign import assign
from mmvis.ops.device import Compute

CONFIG, HEIGHT, WIDTH = "videomt_small_youtubevis2019", 448, 800


def time_peer(frames: int) -> float:
    """Milliseconds for its network alone on one clip, which is already on the GPU."""
    from transformers import VideomtConfig, VideomtForUniversalSegmentation

    sizes = {"hidden_size": 384, "num_attention_heads": 6, "num_hidden_layers": 12, "num_blocks": 3}
    peer = VideomtForUniversalSegmentation(VideomtConfig(**sizes, num_labels=40))
    peer.grid_size = HEIGHT // 16, WIDTH // 16  # As it comes, it takes only squares.
    peer.embeddings.position_ids = torch.arange(HEIGHT * WIDTH // 16**2)[None]
    peer = peer.to("cuda", torch.bfloat16).eval()
    clip = torch.randn(1, frames, 3, HEIGHT, WIDTH, device="cuda", dtype=torch.bfloat16)
    with torch.inference_mode():
        return milliseconds(lambda: peer(pixel_values_videos=clip), 10)


@contextmanager
def matching_on_the_host() -> Iterator[None]:
    def on_host(costs: Tensor, turns: Tensor, turn_count: int) -> Tensor:
        return assign(costs.cpu(), turns.cpu(), turn_count).to(costs.device)

    with patch("mmvis.model.query.criterion.assign", on_host):
        yield


def configure(video: Path, weights: str, root: Path) -> Config:
    frames = [workload.write_frames(video, root)["wide"]]
    trained = read_weights(fetch(weights))
    options = {
        "data.train": workload.write_annotations(frames, 4, root / "train.json"),
        "data.test": workload.write_annotations(frames, 150, root / "test.json"),
        "data.train.img_scale": (1333, HEIGHT),
        "data.train.clips.crop": None,
        "data.train.pictures": {"ann_file": None, "share": None},
        "model.backbone.registers": len(trained.tensors["backbone.registers"]),
        "load_from": weights,
        "work_dir": root,
    }
    return load_config(CONFIG, options)


def for_few_labels(config: Config) -> Config:
    """That recipe on the same frames, with fresh weights and at its largest scale."""
    data = {"ann_file": config.data.train.ann_file, "img_prefix": config.data.train.img_prefix}
    options = {"data.train": data | {"img_scale": (640, 360)}, "model.pretrained": None}
    return load_config("videomt_small_few_labels", options)


def row(title: str, *figures: float) -> None:
    print(f"{title:44}", *(f"{figure:11.2f}" for figure in figures), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, help="a 720p video file")
    parser.add_argument(
        "--weights", default=DEFAULT_MODEL, help="trained ones, of the small model with 200 queries"
    )
    args = parser.parse_args()
    if not torch.cuda.is_available():
        raise SystemExit("These benchmarks need a GPU.")
    with tempfile.TemporaryDirectory() as scratch:
        config, compute = configure(args.video, args.weights, Path(scratch)), Compute.choose("bf16")
        dataset = open_dataset(*config.data.test.sources[0])
        print(f"{compute}, torch {torch.__version__}, {World().cores} cores")
        print(f"{'':44} {'mmvis':>11} {'transformers':>11}")
        figures, memory = with_memory(partial(time_inference, config, dataset, compute))
        row("Inference (frames/s)", figures["frames/s"], 32_000 / time_peer(32))
        row("  detections a frame", figures["detections a frame"])
        row("  GPU memory (GiB)", memory)
        row("One frame (ms)", time_one_frame(config, dataset, compute), time_peer(1))
        live = with_options(to_builtins(config), footage_options(config, set()), CONFIG)
        row("  with the settings of track (ms)", time_one_frame(live, dataset, compute))
        graphed, memory = with_memory(partial(time_loaded_step, config, compute))
        with matching_on_the_host():
            eager = time_loaded_step(config, compute, graphs=False)
        row("Training step, one clip of five frames (ms)", graphed)
        row("  eagerly, with matching on the host (ms)", eager)
        row("  ratio", eager / graphed)
        row("  GPU memory (GiB)", memory)
        few = for_few_labels(config)
        milliseconds_a_step, memory = with_memory(
            partial(time_loaded_step, few, compute, graphs=True)
        )
        row("Training step for few labels, 16 frames (ms)", milliseconds_a_step)
        row("  GPU memory (GiB)", memory)


if __name__ == "__main__":
    main()
