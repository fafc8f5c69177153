"""Parts as a user might write them, sound and faulty."""

import random
from pathlib import Path

import numpy as np
import torch
from pycocotools import mask as coco
from torch import nn

import mmvis
from examples.contrastive import ContrastiveNet


class DiceMaskHead(mmvis.MaskHead):
    def __init__(self, smoothing: float = 1.0, **settings):
        super().__init__(**settings)
        self.smoothing = smoothing

    def losses(self, regions, targets):
        found, true = regions.mask_logits.sigmoid(), targets.masks
        dice = (2 * (found * true).sum((2, 3)) + self.smoothing) / (
            (found + true).sum((2, 3)) + self.smoothing
        )
        loss = ((1 - dice) * regions.valid).sum() / regions.valid.sum().clamp(min=1)
        return super().losses(regions, targets) | {"loss_dice": loss}


class QuietBoxHead(mmvis.BoxHead):
    def losses(self, *arguments):
        return {name: x for name, x in super().losses(*arguments).items() if name != "acc"}


class PlainNeck(nn.Module):
    def __init__(self, in_channels, out_channels: int):
        super().__init__()
        self.channels = out_channels
        self.convs = nn.ModuleList(nn.Conv2d(count, out_channels, 1) for count in in_channels)

    def forward(self, maps):
        return [conv(x) for conv, x in zip(self.convs, maps, strict=True)]


class SometimesHead(nn.Module):
    """Its layer serves only some steps, by a draw on the host."""

    def __init__(self, channels):
        super().__init__()
        self.layer, self.never = nn.Linear(channels, 1), nn.Linear(1, 1)

    def losses(self, regions, targets):
        x = regions.features.mean((3, 4))
        return {"loss_sometimes": (self.layer(x) if torch.rand(()) < 0.5 else x).square().mean()}


class FaultyHead(nn.Module):
    def __init__(self, fault: str):
        super().__init__()
        self.fault, self.eager = fault, fault == "says so"

    def losses(self, regions, targets):
        term = regions.embeddings.square().mean()
        if self.fault == "waits":
            term = regions.embeddings[regions.valid].square().mean()
        elif self.fault == "draws":
            term = term * (1 + 0 * random.random())
        elif self.fault == "vector":
            term = regions.embeddings.mean(0)
        return {{"twice": "loss_mask", "reserved": "lr"}.get(self.fault, "loss_mine"): term}


class Boastful(nn.Module):
    channels, strides = (3, 3, 3, 8), (4, 8, 16, 32)

    def forward(self, images):
        return [images[..., ::stride, ::stride] for stride in self.strides]


class Roll:
    def __init__(self, pixels: int = 0):
        self.pixels = pixels

    def __call__(self, sample, rng):
        shift = np.array([self.pixels, 0] * 2)
        return sample._replace(
            image=np.roll(sample.image, self.pixels, 1),
            masks=np.roll(sample.masks, self.pixels, 2),
            boxes=sample.boxes + shift,
        )


class Noise:
    def __call__(self, sample, rng):
        return sample._replace(image=sample.image ^ rng.integers(4, size=3, dtype=np.uint8))


class Shrink:
    def __call__(self, sample, rng):
        return sample._replace(image=sample.image[:9], reference_image=sample.reference_image[:9])


class OneTrack:
    def update(self, detections):
        return [0] * len(detections.scores)


class ContrastHead(nn.Module):
    """Works out the match head's loss anew, from the identities and the reference frames."""

    def losses(self, regions, targets):
        reference, identities = targets.reference, targets.identities
        products = (regions.embeddings @ reference.embeddings.mT).float()
        logits = nn.functional.pad(products.where(reference.valid[:, None], -torch.inf), (1, 0))
        choices = (identities + 1).where(identities < reference.valid.shape[1], 0)
        entropy = nn.functional.cross_entropy(logits.mT, choices, reduction="none")
        sums, counts = entropy.where(regions.valid, 0).sum(1), regions.valid.sum(1).clamp(min=1)
        same_box = (targets.boxes[:, :, None] == targets.boxes[:, None]).all(3)
        same_identity = identities[:, :, None] == identities[:, None]
        pairs = regions.valid[:, :, None] & regions.valid[:, None]
        return {
            "loss_contrast": (sums / counts).mean(),
            "loss_other_frame": reference.pyramid[0].float().square().mean(),
            "confused": ((same_box != same_identity) & pairs).sum(),
            "new": ((choices == 0) & regions.valid).sum(),
        }


class Witness:
    """Gives each detection a track of its own. At the end, each frame's first ones are joined."""

    wants_images = True
    seen = []  # noqa: RUF012

    def __init__(self, answer: str = "firsts"):
        self.answer, self.count, self.firsts = answer, 0, []

    def update(self, detections):
        self.seen.append((detections.time, detections.image))
        self.firsts += [self.count] * bool(len(detections.scores))
        self.count += len(detections.scores)
        return range(self.count - len(detections.scores), self.count)

    def finish(self):
        firsts = dict.fromkeys(range(self.count), -1) | dict.fromkeys(self.firsts, 6)
        return {"firsts": firsts, "all": dict.fromkeys(firsts, 0), "list": []}[self.answer]


class FaultyNet(ContrastiveNet):
    def __init__(self, fault: str, **others):
        super().__init__(**others)
        self.fault = fault

    def losses(self, batch):
        terms = super().losses(batch)
        return terms["loss_cls"] if self.fault == "bare loss" else terms

    def detect(self, images, sizes, scales, past=None):
        found = super().detect(images, sizes, scales)
        return {
            "tuple": tuple(found),
            "masks": found._replace(masks=found.masks[0]),
            "labels": found._replace(labels=found.labels.float()),
            "memory": found._replace(memory=found.scores),
        }.get(self.fault, found)


class Counting(mmvis.Network):
    """Trains on pairs, and has a memory that counts the frames, which its embeddings show."""

    memory_shape = (1,)

    def __init__(self, neck: dict):
        super().__init__()
        self.weight, self.neck = nn.Parameter(torch.ones(3)), neck
        self.register_buffer("step", torch.zeros(()))

    def losses(self, batch):
        loss = (self.weight - batch.boxes.mean() / 10).square().mean()
        return {"loss_boxes": loss, "told": self.step.clone()}

    def detect(self, images, sizes, scales, past=None):
        count = past.memory.where(~past.starts[0], 0) + 1 + torch.arange(len(images))[:, None]
        scores, masks = torch.full((len(images), 1, 3), 0.9), torch.ones(len(images), 1, 4, 4)
        found = mmvis.select_masks(scores, masks, count[:, None], 32, sizes, scales, self.selection)
        return found._replace(memory=count)


class Blind(mmvis.Network):
    def losses(self, batch):
        return {}


class TellStep:
    weights = {}  # noqa: RUF012

    def before_step(self, model, step):
        model.step.fill_(step)

    def after_step(self, model, step):
        self.weights[step] = model.weight.clone()


class Halving:
    def __init__(self, steps: int):
        self.steps = steps

    def __call__(self, step, done):
        return 0.5 ** (step // self.steps) * (1 - done) if self.steps > 0 else -1


class MaskFolders:
    """Reads FOLDER/VIDEO.npy, a video's images of ids [frames, height, width]."""

    def __init__(self, name: str, as_bytes: bool = False):
        self.name, self.as_bytes = name, as_bytes

    def read(self, path):
        videos, tracks = [], []
        for number, file in enumerate(sorted(path.glob("*.npy")), 1):
            ids = np.load(file)
            names = [Path(file.stem, f"{frame:05d}.jpg") for frame in range(len(ids))]
            size = {"height": ids.shape[1], "width": ids.shape[2]}
            videos.append({"id": number, "file_names": names, **size})
            for track in np.unique(ids)[1:]:
                masks = list(ids == track)
                if self.as_bytes:
                    masks = [coco.encode(np.asfortranarray(x, np.uint8)) for x in masks]
                place = {"id": 100 * number + track, "video_id": number, "category_id": 1}
                tracks.append(place | {"segmentations": masks})
        categories = [{"id": 1, "name": self.name or {1}}]
        return {"videos": videos, "annotations": tracks, "categories": categories}
