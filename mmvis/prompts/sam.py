"""Offers SAM 2.1 (Ravi et al., arXiv 2408.00714) as a `Promptable`."""

from collections.abc import Generator, Iterable, Sequence
from typing import Any

import torch
import torch.nn.functional as F

from mmvis.ops.device import Compute
from mmvis.prompts.network import BOTTOM_RIGHT, OFF, ON, TOP_LEFT, Encoding, SamNetwork
from mmvis.prompts.propagation import Propagator, batches
from mmvis.prompts.protocol import Answer, Hint, Step
from mmvis.video.frames import Frame

_SURE = 10.0  # the logit of a pixel of an earlier mask
_STEPS = 8  # of strength in a logit


class Sam:
    """Implements `Promptable` with SAM 2.1."""

    def __init__(self, model: Any, compute: Compute) -> None:
        self.network = SamNetwork(model, compute)

    @property
    def slow(self) -> bool:
        """Tells whether the model runs on a CPU."""
        return not self.network.compute.on_gpu

    def encode(self, frame: Frame) -> Encoding:
        """Returns a frame's features."""
        with self.network.running():
            return self.network.encode(frame)

    def segment(self, encoded: Encoding, hints: Sequence[Hint]) -> list[Answer]:
        """Returns an answer for each hint."""

        def kind(at: int) -> tuple[int, bool]:
            """Returns what a batch's hints must share, as padding would change the answer."""
            return len(_points(hints[at])), hints[at].mask is None

        answers: dict[int, Answer] = {}
        with self.network.running():
            for batch in batches(self.network, range(len(hints)), kind):
                found = self._segment(encoded, [hints[at] for at in batch])
                answers.update(zip(batch, found, strict=True))
        return [answers[at] for at in range(len(hints))]

    def propagate(self, steps: Iterable[Step]) -> Generator[dict[int, Answer], None, None]:
        """Yields each object's answer in each step's frame."""
        yield from map(Propagator(self.network).advance, steps)

    def _segment(self, encoding: Encoding, hints: list[Hint]) -> list[Answer]:
        network, (width, height) = self.network, encoding.size
        x_scale, y_scale = network.side / width, network.side / height
        points = [
            [(float(x * x_scale), float(y * y_scale), label) for x, y, label in _points(hint)]
            for hint in hints
        ]
        masks = [hint.mask[..., None] for hint in hints if hint.mask is not None]
        earlier = [network.stretched(mask, network.side // 4) for mask in masks]
        decoded = network.decode(
            encoding,
            network.unaided(encoding).expand(len(hints), -1, -1, -1),
            network.tensor(points) if points[0] else None,
            (2 * torch.cat(earlier) - 1) * _SURE if earlier else None,
            ambiguous=len(points[0]) == 1 and not earlier,
        )
        logits = F.interpolate(decoded.logits * _STEPS, (height, width), mode="bilinear")[:, 0]
        strength = logits.ceil_().clamp_(0, 255).byte().cpu().numpy()
        return [*map(Answer, strength > 0, decoded.confidence.tolist(), strength)]


def _points(hint: Hint) -> list[tuple[float, float, int]]:
    corners = [(*hint.box[:2], TOP_LEFT), (*hint.box[2:], BOTTOM_RIGHT)] if hint.box else []
    return corners + [(x, y, ON) for x, y in hint.on] + [(x, y, OFF) for x, y in hint.off]
