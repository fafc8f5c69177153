"""Propagates objects from frame to frame with SAM 2.1, keeping only the memories that it uses."""

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmvis.base.groups import grouped
from mmvis.prompts.network import ABSENT, Encoding, Recalled, SamNetwork
from mmvis.prompts.protocol import Answer, Bitmap, Step

ANCHORS = 2  # the latest of an object. Each that is kept slows all later frames.
GPU_BATCH, CPU_BATCH = 16, 1  # objects


def batches(
    network: SamNetwork, keys: Sequence[int], kind: Callable[[int], Hashable]
) -> Iterator[list[int]]:
    """Yields the keys in batches, each of which is of one kind."""
    size = GPU_BATCH if network.compute.on_gpu else CPU_BATCH
    for alike in grouped(keys, kind).values():
        yield from (alike[at : at + size] for at in range(0, len(alike), size))


class _Seen(NamedTuple):
    time: int
    tensor: Tensor


class _Memory:
    """Holds what SAM 2.1 remembers of one object."""

    def __init__(self, network: SamNetwork) -> None:
        self.anchor_frames, self.anchor_pointers = (deque[_Seen](maxlen=ANCHORS) for _ in range(2))
        self.frames = deque[_Seen](maxlen=network.frames_recalled)
        self.pointers = deque[_Seen](maxlen=network.pointers_recalled)

    def add(self, time: int, frame: Tensor, pointer: Tensor) -> None:
        self.frames.append(_Seen(time, frame))
        self.pointers.append(_Seen(time, pointer))

    def anchor(self, time: int, frame: Tensor, pointer: Tensor) -> None:
        """Adds a known mask, and forgets the propagated ones, whose fault it may correct."""
        self.frames.clear()
        self.pointers.clear()
        self.anchor_frames.append(_Seen(time, frame.clone()))  # A view would keep its whole batch.
        self.anchor_pointers.append(_Seen(time, pointer))

    def shape(self) -> tuple[int, int]:
        return len(self.anchor_frames), len(self.pointers)


class Propagator:
    """Propagates objects through one run of frames."""

    def __init__(self, network: SamNetwork) -> None:
        self.network, self.time = network, 0
        self.memories: dict[int, _Memory] = {}

    def advance(self, step: Step) -> dict[int, Answer]:
        """Takes the next frame with its anchors, and returns each object's answer in it."""
        anchors = {key: mask for key, mask in step.anchors.items() if mask is not None}
        for key in step.anchors.keys() - anchors.keys():
            self.memories.pop(key, None)
        for key in anchors:
            self.memories.setdefault(key, _Memory(self.network))
        answers = {key: Answer(mask, 1.0) for key, mask in anchors.items()}
        if self.memories:
            with self.network.running():
                encoding = self.network.encode(step.frame)
                self._take_anchors(encoding, anchors)
                answers |= self._propagate(encoding, anchors)
        self.time += 1
        return {key: answers[key] for key in self.memories}

    def _take_anchors(self, encoding: Encoding, anchors: dict[int, Bitmap]) -> None:
        network, shown = self.network, {key: bool(mask.any()) for key, mask in anchors.items()}
        for keys in batches(network, [*anchors], shown.get):
            masks = torch.cat(
                [network.stretched(anchors[k][..., None], network.side) for k in keys]
            )
            present = network.tensor([shown[key] for key in keys])
            decoded = network.decode_anchors(encoding, masks)
            pointers = network.pointers(decoded._replace(present=decoded.present & present))
            frames = network.memorise(encoding, (masks > 0.5).float(), present)
            for key, frame, pointer in zip(keys, frames, pointers, strict=True):
                memory = self.memories[key]
                (memory.anchor if shown[key] else memory.add)(self.time, frame, pointer)

    def _propagate(self, encoding: Encoding, anchors: dict[int, Bitmap]) -> dict[int, Answer]:
        """Returns the masks of the objects that have no anchor in this frame.

        A pixel that several claim goes to the one with the highest logit.
        """
        network, (width, height) = self.network, encoding.size
        free = [key for key in self.memories if key not in anchors]
        answers = {key: Answer(np.zeros((height, width), bool), 1.0) for key in free}
        seen = [key for key in free if self.memories[key].anchor_frames]
        if not seen:
            return answers
        order, confidences = list[int](), list[Tensor]()
        highest = torch.zeros(height, width, device=network.compute.device)
        owners = torch.full_like(highest, -1, dtype=torch.int16)
        for keys in batches(network, seen, lambda key: self.memories[key].shape()):
            logits, confidence = self._follow(encoding, [self.memories[key] for key in keys])
            best, owner = F.interpolate(logits, (height, width), mode="bilinear")[:, 0].max(dim=0)
            owners = (owner + len(order)).short().where(best > highest, owners)
            highest = highest.maximum(best)
            order += keys
            confidences.append(confidence)
        owned = owners.cpu().numpy()
        for mask in anchors.values():
            owned[mask] = -1
        for at, confidence in enumerate(torch.cat(confidences).tolist()):
            answers[order[at]] = Answer(owned == at, confidence)
        return answers

    def _follow(self, encoding: Encoding, memories: list[_Memory]) -> tuple[Tensor, Tensor]:
        network = self.network
        decoded = network.decode(encoding, network.recall(encoding, self._recalled(memories)))
        logits = decoded.logits.where(decoded.present[:, None, None, None], ABSENT)
        masks = F.interpolate(logits, (network.side,) * 2, mode="bilinear").sigmoid()
        frames = network.memorise(encoding, masks, decoded.present)
        for memory, frame, pointer in zip(memories, frames, network.pointers(decoded), strict=True):
            memory.add(self.time, frame, pointer)
        return logits, decoded.confidence

    def _recalled(self, memories: list[_Memory]) -> Recalled:
        def stacked(rows: list[list[_Seen]]) -> tuple[Tensor, Tensor]:
            tensors = torch.stack([seen.tensor for row in rows for seen in row])
            ages = self.network.tensor([[self.time - seen.time for seen in row] for row in rows])
            return tensors.unflatten(0, (len(rows), -1)), ages

        frames, ages = stacked([[*memory.anchor_frames, *memory.frames] for memory in memories])
        ages[:, : len(memories[0].anchor_frames)] = 0
        pointers = stacked([[*memory.anchor_pointers, *memory.pointers] for memory in memories])
        return Recalled(frames, ages, *pointers)
