"""The frames, labels and weights that both sides of a speed comparison run on."""

from pathlib import Path
from typing import Any

import cv2
import msgspec
import numpy as np
import torch
from torch import nn
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

from mmvis import rle
from mmvis.checkpoint.classes import KNOWN

VIDEO_LENGTH = 32
OBJECTS = 2  # a frame; YouTube-VIS 2019 has 1.7 a video


def write_frames(video: Path, root: Path) -> list[Path]:
    """Every frame of a video file, as JPEG of quality 90."""
    capture, paths = cv2.VideoCapture(str(video)), list[Path]()
    (root / "frames").mkdir()
    while (frame := capture.read()[1]) is not None:
        paths.append(root / "frames" / f"{len(paths):05d}.jpg")
        cv2.imwrite(str(paths[-1]), frame, [cv2.IMWRITE_JPEG_QUALITY, 90])
    if len(paths) < VIDEO_LENGTH:
        raise SystemExit(f"Give a video file of at least {VIDEO_LENGTH} frames, not {video}.")
    return paths


def write_annotations(frames: list[Path], count: int, path: Path) -> dict[str, Path]:
    """A split of at least `count` frames, which go round the files. Its objects are ellipses."""
    height, width = np.asarray(cv2.imread(str(frames[0]))).shape[:2]
    rng = np.random.default_rng(0)
    videos, tracks = [], list[dict[str, Any]]()
    for id_, start in enumerate(range(0, count, VIDEO_LENGTH), 1):
        names = [f"frames/{frames[(start + t) % len(frames)].name}" for t in range(VIDEO_LENGTH)]
        videos.append({"id": id_, "width": width, "height": height, "file_names": names})
        for _ in range(OBJECTS):
            centre, radii = rng.uniform((0.25, 0.05), (0.75, 0.3), (2, 2)).T * (width, height)
            bitmap = np.zeros((height, width), np.uint8)
            cv2.ellipse(bitmap, (tuple(centre), tuple(2 * radii), 0.0), (1,), cv2.FILLED)
            counts = rle.to_counts(rle.from_bitmap(bitmap > 0), height, width).tolist()
            tracks.append(
                {
                    "id": len(tracks) + 1,
                    "video_id": id_,
                    "category_id": int(rng.integers(1, 41)),
                    "segmentations": [{"size": (height, width), "counts": counts}] * VIDEO_LENGTH,
                }
            )
    categories = [{"id": id_, "name": name} for id_, name in enumerate(KNOWN["ytvis2019"], 1)]
    content = {"videos": videos, "annotations": tracks, "categories": categories}
    path.write_bytes(msgspec.json.encode(content))
    return {"ann_file": path, "img_prefix": frames[0].parent.parent}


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
