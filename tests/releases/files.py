"""Makes a small file of every stored format in the current folder, as a user would."""

import shutil
import signal
import sys
from pathlib import Path
from unittest import mock

import msgspec
import numpy as np
import torch
from pycocotools import mask as coco

import mmvis
from mmvis.base.paths import CONFIGS
from mmvis.cli import main
from mmvis.config import PLUS_CONFIG
from mmvis.data.shapes import _write_movie, generate, generate_example
from mmvis.editor.corrected import save_corrected
from mmvis.editor.exporting import export_labels
from mmvis.editor.selection import Choices
from mmvis.editor.workspace import Train
from mmvis.formats.store import VideoStore
from mmvis.video.footage import VideoFile
from tests.editor.test_rounds import ended, working
from tests.editor.test_session import editing
from tests.prompts.stand_in import StandIn
from tests.releases import outcomes
from tests.support import TINY, TINY_QUERIES, read_json, write_json

# By the name of its files: a config and its options. Untrained, their tracks would be ties.
MODELS = {
    "trained": (TINY, outcomes.SMALL | {"total_epochs": 4, "lr_config.step": [3]}),
    "queries": (TINY_QUERIES, {"model.backbone.depth": 2, "model.query_blocks": 1, "seed": 0}),
}
# The plus recipe with the smallest heads. Its frozen backbone takes no more room in the archive.
SMALLEST = {
    "model": {
        "pretrained": "trained.safetensors",
        "backbone": {"depth": 18, "base_channels": 8, "frozen_stages": 4},
        "neck": {"out_channels": 8},
        "rpn_head": {"feat_channels": 2},
        "bbox_head": {"fc_out_channels": 2},
        "track_head": {"fc_out_channels": 2},
        "mask_head": {"num_convs": 1, "conv_out_channels": 2},
    },
    **{f"data.{split}.img_scale": (64, 64) for split in ("train", "val", "test")},
    "data.imgs_per_gpu": 4,
    "load_from": None,
    "seed": 0,
}

# The commands that are run again on the stored files.
SPLIT = "split data/labels.json"
FINETUNE = "finetune data --config smallest.json --work_dir tuned"
TRACK = "track trained.safetensors footage --stride 2 --count 3 --save results png mots"
MEASURE = "measure tracks --no-plots"
SEGMENT = "convert clicks.csv segmented --frames data/frames/clip00 --classes shape --segment"
RECORDING = Path("recording.mp4")


def run(command, status=0):
    assert main(command.split()) == status, command


def make_models():
    generate(Path("many"))
    for name, (config, options) in MODELS.items():
        checkpoint = mmvis.train(mmvis.load_config(config, options | {"data_root": "many"}))
        _coarsen(checkpoint)
        for suffix in ("safetensors", "onnx"):
            run(f"export {checkpoint} {name}.{suffix}")
    for folder in ("many", "work_dirs"):
        shutil.rmtree(folder)


def _coarsen(checkpoint):
    """Weights that take few values pack to a fifth of their size."""
    content = torch.load(checkpoint, weights_only=True)
    for tensor in content["state_dict"].values():
        if tensor.ndim > 1:
            step = tensor.std() / 4
            tensor.div_(step).round_().mul_(step)
    torch.save(content, checkpoint)


def make_the_rest():
    _convert()
    _train()
    _track()
    _stop_segmenting()
    _begin_a_round()
    shutil.copy(CONFIGS / "sites/abci3.toml", "site.toml")
    write_json(Path("shown.json"), {"data": _label(), "tracks": _mend()})
    outcomes.retrack()


def _convert():
    generate_example(Path("example"), clips=2)
    run("convert example/masks/clip00 data --frames example/videos/clip00.mp4 --classes shape")
    run(f"{SPLIT} --fraction 0.3 --seed 3")
    run(f"{SPLIT} --out elsewhere")
    Path("footage").mkdir()
    for video in Path("example/videos").iterdir():
        frames = np.array([lazy.load() for lazy in VideoFile(video).frames()])
        frames[16:20] = 70  # The objects are hidden, so their tracks need joining.
        _write_movie(Path("footage", video.name), frames)
    Path("example/zones.json").rename("zones.json")
    shutil.rmtree("example")


def _train():
    config = mmvis.load_config(PLUS_CONFIG, SMALLEST)
    write_json(Path("smallest.json"), msgspec.to_builtins(config))
    run(f"{FINETUNE} --steps 2")
    labels = {"ann_file": "data/labels.json", "img_prefix": ""}
    options = {f"data.{split}": labels for split in ("train", "val", "test")}
    options |= {"total_epochs": 1, "work_dir": "run"}
    mmvis.train(mmvis.load_config("smallest.json", options))


@mock.patch("mmvis.tracking.doubts.DOUBTFUL", 100)  # so that all joins are listed
def _track():
    run(f"{TRACK} --out tracks")
    shutil.copy("zones.json", "tracks")
    run(f"{MEASURE} --smooth 3")

    append = VideoStore.append

    def stopping(store, *arguments):
        append(store, *arguments)
        if store.info.id == 2:  # The tracker's state is then saved early in the second video.
            signal.raise_signal(signal.SIGUSR1)

    with (
        mock.patch.object(VideoStore, "append", stopping),
        mock.patch("mmvis.inference.footage.SAVE_SECONDS", 0),
    ):
        run(f"{TRACK} --out stopped", status=75)


def _stop_segmenting():
    """Clicks on every object in eight frames, of which three get their masks."""
    labels, rows = read_json("data/labels.json"), ["frame,track,x,y"]
    names = labels["videos"][0]["file_names"]
    for track in labels["annotations"]:
        for name, mask in zip(names, track["segmentations"], strict=True):
            x, y = _middle(mask)
            rows.append(f"{int(Path(name).stem)},{track['id']},{x},{y}")
    Path("clicks.csv").write_text("\n".join(rows) + "\n")

    class Interrupted(StandIn):
        def encode(self, frame):
            if self.encoded == 3:
                raise KeyboardInterrupt
            return super().encode(frame)

    with mock.patch("mmvis.prompts.load_model", return_value=Interrupted()):
        run(SEGMENT, status=130)


def _begin_a_round():
    """Asks the editor to train and track, through a program that ends at once."""
    shutil.copy("footage/clip00.mp4", RECORDING)
    with (
        mock.patch("mmvis.editor.background.PROGRAM", [sys.executable, "-c", ""]),
        working(RECORDING) as workspace,
    ):
        workspace.train(0, Train(3, category="shape"))
        ended(workspace)


def _middle(mask):
    return np.median(np.argwhere(coco.decode(mask)), axis=0)[::-1].tolist()


def _label():
    point = _middle(read_json("data/labels.json")["annotations"][0]["segmentations"][0])
    stroke = {"object": None, "category": "dot", "points": [[9, 9], [30, 14]], "radius": 3}
    edits = [
        ("delete", 0, {"object": 1}),
        ("click", 0, {"object": None, "category": "shape", "point": point}),
        ("stroke", 1, stroke),
        ("absent", 5, {"object": 2}),
        ("check", 0, {"checked": True, "last": 2}),
    ]
    return _edit("data", edits, lambda project: export_labels(project, Choices(incomplete=True)))


def _mend():
    nest = {"name": "nest", "polygon": [[0, 0], [70, 0], [70, 70], [0, 70]]}
    line = {"name": "door", "points": [[64, 0], [64, 128]]}
    edits = [
        ("swap", 4, {"object": 1, "other": 2}),
        ("add shape", 0, {"group": "zones", "fields": nest}),
        ("add shape", 0, {"group": "lines", "fields": line}),
        ("copy layout", 0, {}),
        ("split", 8, {"object": 1}),
    ]
    return _edit("tracks", edits, save_corrected)


def _edit(source, edits, export):
    """Returns what was shown at first and after each edit. The last is left undone."""
    with editing(Path(source)) as editor:
        states = [shown(editor)]
        for kind, frame, fields in edits:
            editor.do(kind, frame, sure=True, **fields)
            states.append(shown(editor))
        editor.do("undo")
        export(editor.project)
    return states


def shown(editor):
    """What the editor's page is told of the first video, under the keys of release 0.2.0."""
    overview, frames = editor.overview(1), range(editor.video(1)["length"])
    masks = [editor.masks(1, frame) for frame in frames]
    for mask in (mask for frame in masks for mask in frame["masks"]):
        mask["edges"] = mask.pop("boundaries")
    state = {
        "objects": overview["objects"],
        "places": overview["arena"],
        "checked": editor.project.document(1).checked().tolist(),
        "frames": masks,
    }
    return msgspec.json.decode(msgspec.json.encode(state))
