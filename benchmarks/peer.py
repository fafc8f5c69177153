"""The yardstick: torchvision's Mask R-CNN with a match head, used as its documentation suggests.

It has mmvis's loader threads (decoding with OpenCV), precision, channels-last layout,
tracker and settings.
"""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from pycocotools import mask as coco
from torch import Tensor, nn
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.roi_heads import fastrcnn_loss, maskrcnn_loss
from torchvision.ops import FrozenBatchNorm2d

from mmvis.base.prefetch import loader_threads, prefetch
from mmvis.config import Config
from mmvis.data.batch import Pair, collate, round_up
from mmvis.data.canvas import stack_frames
from mmvis.data.pairs import Pairs
from mmvis.data.views import fit, whole
from mmvis.distributed.world import World
from mmvis.labels.dataset import Dataset
from mmvis.masks import rle
from mmvis.ops.device import Compute
from mmvis.structures.detections import FrameDetections
from mmvis.tracking.linking import build_tracker
from mmvis.video import frames

Shapes = list[tuple[int, int]]


class Peer(nn.Module):
    def __init__(self, detector: Any, config: Config, compute: Compute) -> None:
        super().__init__()
        _freeze_norms(detector)
        self.detector, self.config, self.compute = detector, config, compute
        self.match = nn.Sequential(
            nn.Flatten(), nn.Linear(12544, 1024), nn.ReLU(), nn.Linear(1024, 1024)
        )
        self.to(compute.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        norm = config.data.train.img_norm_cfg
        self.mean, self.std = torch.tensor([norm.mean, norm.std], device=compute.device)
        self.threads = loader_threads(config.data.workers_per_gpu, World().cores, compute.on_gpu)

    def time_training(self, pairs: Pairs, warm_up: int, steps: int) -> dict[str, float]:
        self.train()
        parameters = [p for p in self.parameters() if p.requires_grad]
        optimizer = torch.optim.SGD(parameters, 1e-5, 0.9, weight_decay=1e-4, fused=True)
        batches = prefetch(
            lambda i: self._pack(pairs.load(0, i)), range(warm_up + steps), self.threads
        )
        for index, (images, shapes, targets) in enumerate(batches):
            if index == warm_up:
                start = self._now()
            targets = [{k: self._send(v) for k, v in target.items()} for target in targets]
            with self.compute.autocast():
                loss, rois = self._loss(self._normalise(images), shapes, targets)
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(parameters, 35)
            optimizer.step()
        return {
            "ms": 1000 * (self._now() - start) / steps,
            "RoIs an image": rois / pairs.batch_size,
        }

    @torch.no_grad()
    def time_inference(self, dataset: Dataset, videos: int) -> dict[str, float]:
        self.eval()
        for count in (1, videos):  # The first round warms up.
            start, total, detections = self._now(), 0, 0
            for video_start, found in self._detect(dataset, count):
                if video_start:
                    tracker = build_tracker(self.config.test_cfg.tracker)
                bitmaps = (found.pop("masks")[:, 0] > 0.5).mT.contiguous().byte().cpu().numpy().T
                boxes, scores, labels, embeddings = (
                    found[key].float().cpu().numpy()
                    for key in ("boxes", "scores", "labels", "match")
                )
                frame = FrameDetections(boxes, scores, labels.astype(int), scores, embeddings, [])
                tracks = np.asarray(tracker.update(frame))
                coco.encode(np.asfortranarray(bitmaps[..., tracks >= 0]))
                total, detections = total + 1, detections + len(scores)
        return {"frames/s": total / (self._now() - start), "detections a frame": detections / total}

    def _detect(self, dataset: Dataset, videos: int) -> Iterator[tuple[bool, dict[str, Tensor]]]:
        video, count = dataset.annotations.videos[0], self.config.data.frames_per_gpu
        frame_size = (video.width, video.height)
        size, _ = fit(frame_size, self.config.data.test.scales[0])
        jobs = [
            (start, video.file_names[start : start + count])
            for video in dataset.annotations.videos[:videos]
            for start in range(0, len(video.file_names), count)
        ]

        def load(job: tuple[int, list[str]]) -> tuple[int, Tensor]:
            read = (frames.read_frame(dataset.image_root / name, frame_size) for name in job[1])
            images = [whole(frame_size, size).pixels(image) for image in read]
            return job[0], stack_frames(images, len(images), round_up(size, 32), self.compute.gpu)

        for start, images in prefetch(load, jobs, self.threads):
            images, shapes = self._normalise(images), [size[::-1]] * len(images)
            with self.compute.autocast():
                features = self.detector.backbone(images)
                proposals, _ = self.detector.rpn(ImageList(images, shapes), features)
                found, _ = self.detector.roi_heads(features, proposals, shapes)
                embeddings = self._embed(features, [x["boxes"] for x in found], shapes)
            found = self.detector.transform.postprocess(
                found, shapes, [frame_size[::-1]] * len(found)
            )
            for index, (frame, match) in enumerate(zip(found, embeddings, strict=True)):
                yield start + index == 0, frame | {"match": match}

    def _loss(
        self, images: Tensor, shapes: Shapes, targets: list[dict[str, Tensor]]
    ) -> tuple[Tensor, int]:
        heads, count = self.detector.roi_heads, len(targets)
        halves = {name: x.chunk(2) for name, x in self.detector.backbone(images).items()}
        key, reference = ({name: x[half] for name, x in halves.items()} for half in (0, 1))
        proposals, rpn_losses = self.detector.rpn(ImageList(images[:count], shapes), key, targets)
        rois, objects, labels, deltas = heads.select_training_samples(proposals, targets)
        pooled = heads.box_roi_pool(key, rois, shapes)
        losses = [*rpn_losses.values()]
        losses += fastrcnn_loss(*heads.box_predictor(heads.box_head(pooled)), labels, deltas)

        rows = [label.nonzero()[:, 0] for label in labels]
        positives = [boxes[own] for boxes, own in zip(rois, rows, strict=True)]
        objects = [indices[own] for indices, own in zip(objects, rows, strict=True)]
        logits = heads.mask_predictor(heads.mask_head(heads.mask_roi_pool(key, positives, shapes)))
        masks, classes = ([target[name] for target in targets] for name in ("masks", "labels"))
        losses.append(maskrcnn_loss(logits, positives, masks, classes, objects))

        embeddings = self.match(pooled[torch.cat(labels) > 0]).split([len(own) for own in rows])
        references = self._embed(reference, [target["reference"] for target in targets], shapes)
        for ours, theirs, target, own in zip(embeddings, references, targets, objects, strict=True):
            losses.append(
                F.cross_entropy(F.pad(ours @ theirs.T, (1, 0)), target["matches"][own]) / count
            )
        return torch.stack(losses).sum(), len(pooled)

    def _embed(self, features: dict[str, Tensor], boxes: list[Tensor], shapes: Shapes) -> Any:
        pooled = self.detector.roi_heads.box_roi_pool(features, boxes, shapes)
        return self.match(pooled).split([len(own) for own in boxes])

    def _pack(self, pairs: list[Pair]) -> tuple[Tensor, Shapes, list[dict[str, Tensor]]]:
        def target(pair: Pair) -> dict[str, Tensor]:
            step = pair.frame_size[0] // pair.key.shape[1]
            full = [rle.to_bitmap(mask, *pair.frame_size[::-1]) for mask in pair.masks]
            masks = np.stack(
                [mask[::step, :: -step if pair.view.mirrored else step] for mask in full]
            )
            return {
                "boxes": torch.tensor(pair.boxes).float(),
                "labels": torch.tensor(pair.labels) + 1,
                "masks": torch.from_numpy(masks.astype(np.uint8)),
                "matches": torch.tensor(pair.matches),
                "reference": torch.tensor(pair.reference_boxes).float(),
            }

        images = collate(pairs, 32, self.compute.gpu).images
        return images, [pair.key.shape[:2] for pair in pairs], [target(pair) for pair in pairs]

    def _normalise(self, images: Tensor) -> Tensor:
        return ((self._send(images).flip(3) - self.mean) / self.std).permute(0, 3, 1, 2)

    def _send(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.compute.device, non_blocking=True)

    def _now(self) -> float:
        if self.compute.on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter()


def _freeze_norms(module: nn.Module) -> None:
    """Use the frozen norm that torchvision's pretrained detectors have."""
    for name, child in module.named_children():
        if isinstance(child, nn.BatchNorm2d):
            frozen = FrozenBatchNorm2d(child.num_features)
            frozen.load_state_dict(child.state_dict())
            setattr(module, name, frozen)
        _freeze_norms(child)
