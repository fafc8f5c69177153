"""Helpers that tests in several folders share."""

import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from fractions import Fraction
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

from mmvis import load_config
from mmvis.cli import main
from mmvis.data.batch import collate
from mmvis.data.pairs import Pairs
from mmvis.distributed.ranks import LAUNCH_ID
from mmvis.labels.dataset import open_dataset
from mmvis.ops.device import Compute

ROOT = Path(__file__).parent.parent
# Outputs of the original code and real videos. Their licences keep them out of the repository.
REFERENCE = Path(os.environ.get("MMVIS_REFERENCE", ROOT.parent / "shared"))
GOLDEN = REFERENCE / "golden"
DEFAULT = "masktrack_r50_fpn_1x_youtubevos"
TINY = "masktrack_tiny_shapes"
TINY_QUERIES = "videomt_tiny_shapes"
ONE_CORE = {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
TOLERANCES = {torch.float64: 1e-12, torch.float32: 1e-5, torch.float16: 1e-3, torch.bfloat16: 8e-3}
_SLOW_IMPORTS = (
    "mmvis.training.run", "mmvis.pipelines.track.job",
    "av", "matplotlib.figure", "pandas", "scipy.optimize", "torchvision",
)  # fmt: skip

needs_reference = pytest.mark.skipif(
    not GOLDEN.is_dir(), reason=f"no reference data in {REFERENCE}; set MMVIS_REFERENCE"
)
not_on_windows = pytest.mark.skipif(
    sys.platform == "win32", reason="needs symbolic links, or calls that Windows lacks"
)
on_each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
)


def compute_on(device, dtype=torch.float32):
    return Compute(torch.device(device, 0) if device == "cuda" else torch.device(device), dtype)


def relative_error(ours, exact):
    return ((ours.cpu().double() - exact).norm() / exact.norm()).item()


def tiny_config(data_root="data", options=None):
    return load_config(TINY, {"data_root": str(data_root), "seed": 0, **(options or {})})


def pairs_of(config, inclusive=True):
    datasets = [open_dataset(*source) for source in config.data.train.sources]
    return Pairs(datasets, config.data, config.seed or 0, inclusive)


def first_batch(config, index=0):
    return collate(pairs_of(config).load(0, index), 32)


def copy_first_epoch(run, target):
    """Copies a run of two epochs without the second's checkpoint, under either of its names."""
    later = shutil.ignore_patterns("epoch_2.pth", "latest.pth")
    shutil.copytree(run, target, ignore=later, dirs_exist_ok=True)


def read_json(path):
    return json.loads(Path(path).read_bytes())


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def edit_json(path, change):
    content = read_json(path)
    change(content)
    return write_json(path, content)


def metrics(work_dir, mode="train"):
    lines = (Path(work_dir) / "metrics.jsonl").read_text().splitlines()
    return [record for record in map(json.loads, lines) if record["mode"] == mode]


def start_mmvis(*arguments, launcher=(), gpu=False, **options):
    """The command as a process of its own."""
    return subprocess.Popen(
        [*launcher, sys.executable, "-m", "mmvis", *map(str, arguments)],
        env=os.environ | ({} if gpu else ONE_CORE),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )


def fork_mmvis(*arguments, constants=None, prepare=None):
    """The command as a multiprocessing.Process on one core, which need not import torch first.

    `constants` are set in it first, by their dotted names, and `prepare` is called.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([*_SLOW_IMPORTS, __name__])
    process = context.Process(
        target=_exit_with_mmvis, args=[constants or {}, prepare, *map(str, arguments)], daemon=True
    )
    # The first start hands these to the server, which would otherwise import sleap-io's `tests`.
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    with mock.patch.dict(os.environ, ONE_CORE, PYTHONPATH=path):
        process.start()
    return process


def _exit_with_mmvis(constants, prepare, *arguments):
    for name, value in constants.items():
        mock.patch(name, value).start()
    if prepare:
        prepare()
    sys.exit(main(arguments))


def run_forked(*arguments, ranks=1):
    """Runs the command in so many forked ranks, which must succeed. Returns what they printed.

    It is for tests of what the ranks compute. Those of how they start need `start_mmvis`.
    """
    shared = os.environ | ONE_CORE
    launch = {LAUNCH_ID: uuid.uuid4().hex, "WORLD_SIZE": str(ranks), "LOCAL_WORLD_SIZE": str(ranks)}
    places = [launch | {"RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(ranks)]
    with tempfile.TemporaryDirectory() as folder:
        (output := Path(folder, "output.txt")).touch()
        processes = [
            fork_mmvis(*arguments, prepare=partial(settle_in, shared | place, output))
            for place in (places if ranks > 1 else [{}])
        ]
        for process in processes:
            process.join(300)
            process.kill()
        printed = output.read_text()
    assert [process.exitcode for process in processes] == [0] * ranks, printed
    assert "Traceback" not in printed, printed
    return printed


def settle_in(environment, output):
    """Gives a forked process its environment, and a file for all that it prints."""
    os.environ.clear()
    os.environ.update(environment)
    file = os.open(output, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(file, 1)
    os.dup2(file, 2)


def write_video(path, frames, times=None, rotation=0):
    """A lossless video of BGR frames, at 25 a second or at `times` in milliseconds."""
    import av

    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264rgb", 25, {"qp": "0"})
        codec = stream.codec_context
        codec.height, codec.width, _ = frames[0].shape
        codec.pix_fmt, codec.time_base = "bgr24", Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "bgr24")
            frame.pts = times[number] if times else 40 * number
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return path
