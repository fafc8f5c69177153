"""The frames, labels and weights that both sides of a speed comparison run on."""

import json
from functools import cache
from itertools import repeat, takewhile
from pathlib import Path
from typing import Any

import cv2
import msgspec
import numpy as np
import torch
from torch import nn
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

from mmvis.base.prefetch import prefetch
from mmvis.checkpoint import native
from mmvis.checkpoint.classes import KNOWN
from mmvis.checkpoint.containers import write_container
from mmvis.config import Config
from mmvis.distributed.ranks import usable_cores
from mmvis.masks import rle
from mmvis.model.network import Network
from mmvis.video.frames import peek_size

VIDEO_LENGTH = 32
YOUTUBE_VIS = (2238, 23)  # videos, and the frames of each that make 100,000 masks
OBJECTS = 2  # a frame; YouTube-VIS 2019 has 1.7 a video


def write_frames(video: Path, root: Path) -> dict[str, list[Path]]:
    """Every frame of a video file as JPEG of quality 90: as it is, upright, and cut to 4:3."""
    capture = cv2.VideoCapture(str(video))
    paths: dict[str, list[Path]] = {"wide": [], "upright": [], "cut": []}

    def write(numbered: tuple[int, Any]) -> list[Path]:
        number, frame = numbered
        upright = cv2.rotate(frame, cv2.ROTATE_90_COUNTERCLOCKWISE)
        files = [root / form / f"{number:05d}.jpg" for form in paths]
        forms = (frame, upright, frame[:, : len(frame) * 4 // 3])
        for file, image in zip(files, forms, strict=True):
            file.parent.mkdir(exist_ok=True)
            cv2.imwrite(str(file), image, [cv2.IMWRITE_JPEG_QUALITY, 90])
        return files

    frames = takewhile(lambda x: x is not None, (capture.read()[1] for _ in repeat(None)))
    for files in prefetch(write, enumerate(frames), len(usable_cores())):
        for own, file in zip(paths.values(), files, strict=True):
            own.append(file)
    if not paths["wide"]:
        raise SystemExit(f"Cannot read {video}. Give a 720p video file.")
    return paths


def ellipse(rng: np.random.Generator, width: int, height: int) -> rle.Boundaries:
    """An object whose mask has about as many runs as one of YouTube-VIS."""
    centre, radii = rng.uniform((0.35, 0.1), (0.65, 0.35), (2, 2)).T * (width, height)
    bitmap = np.zeros((height, width), np.uint8)
    cv2.ellipse(bitmap, (tuple(centre), tuple(2 * radii), 0.0), (1,), cv2.FILLED)
    return rle.from_bitmap(bitmap > 0)


def write_annotations(
    sources: list[list[Path]], count: int, path: Path, length: int = VIDEO_LENGTH
) -> dict[str, Path]:
    """A split of `count` videos, which go round the sources of frames. Its objects are ellipses."""
    rng = np.random.default_rng(0)

    @cache
    def size_of(frame: Path) -> tuple[int, int]:
        return peek_size(frame) or (0, 0)

    @cache
    def labels(width: int, height: int, variant: int) -> dict[str, Any]:
        boundaries = ellipse(rng, width, height)
        mask = {
            "size": (height, width),
            "counts": rle.to_counts(boundaries, height, width).tolist(),
        }
        return {
            "segmentations": [msgspec.Raw(json.dumps(mask))] * length,
            "bboxes": [rle.bounding_box(boundaries, height)] * length,
            "areas": [rle.area(boundaries)] * length,
        }

    videos, tracks = [], list[dict[str, Any]]()
    for id_ in range(count):
        frames = sources[id_ % len(sources)]
        own = (frames[(id_ * length + t) % len(frames)] for t in range(length))
        names, (width, height) = [f"{f.parent.name}/{f.name}" for f in own], size_of(frames[0])
        videos.append({"id": id_, "width": width, "height": height, "file_names": names})
        for _ in range(OBJECTS):
            ids = {"id": len(tracks), "video_id": id_, "category_id": int(rng.integers(1, 41))}
            tracks.append(ids | labels(width, height, len(tracks) % 101))
    categories = [{"id": id_, "name": name} for id_, name in enumerate(KNOWN["ytvis2019"], 1)]
    content = {"videos": videos, "annotations": tracks, "categories": categories}
    path.write_bytes(msgspec.json.encode(content))
    return {"ann_file": path, "img_prefix": sources[0][0].parent.parent}


def write_checkpoint(model: Network, config: Config, path: Path) -> str:
    """Saves a model that has not been trained, and returns the file's name."""
    settings = msgspec.to_builtins(config)
    meta = native.Meta(list(model.classes), model.geometry, settings, native.Progress(), [], 0)
    write_container(path, native.pack(meta, model.state_dict()))
    return str(path)


@torch.no_grad()
def smooth_masks(model: Any) -> None:
    """Makes a fresh VidEoMT's masks follow the frame's patches. They would be noise otherwise."""
    model.backbone.positions.zero_()
    for stage in model.heads.upscale:
        stage.spread.weight.copy_(stage.spread.weight[..., :1, :1].clone())
        stage.blend.weight.fill_(1 / 9)


def seeded_mask_rcnn(classes: int = 41, backbone: str = "resnet50") -> Any:
    """torchvision's Mask R-CNN under the default config's settings, with seeded weights.

    The weights keep activations near 1 and spread the scores, so that every frame fills its
    proposals and its ten detections.
    """
    torch.manual_seed(0)
    model = MaskRCNN(
        resnet_fpn_backbone(backbone_name=backbone, weights=None, norm_layer=nn.BatchNorm2d),
        classes,
        min_size=360,
        max_size=640,
        rpn_pre_nms_top_n_train=200,
        rpn_post_nms_top_n_train=200,
        rpn_pre_nms_top_n_test=200,
        rpn_post_nms_top_n_test=200,
        rpn_batch_size_per_image=64,
        box_batch_size_per_image=128,
        box_detections_per_img=10,
    )
    with torch.no_grad():
        for name, module in model.named_modules():
            if isinstance(module, nn.Conv2d | nn.Linear):
                gain = 1.41 if "body" in name or "mask" in name or "fc" in name else 0.8
                gain = 0.15 if name.endswith("bbox_pred") else gain
                module.weight.normal_(std=gain / module.weight[0].numel() ** 0.5)
                if "body" not in name:  # Filters that sum to zero answer to content alone.
                    module.weight -= module.weight.mean([*range(1, module.weight.ndim)], True)
            elif isinstance(module, nn.BatchNorm2d):
                module.weight.fill_(0.2 if "bn3" in name else 0.6 if "downsample" in name else 1)
    return model.eval()
