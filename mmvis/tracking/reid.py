"""Learns a re-identification embedding from a video's own tracklets, without labels.

Two crops of a tracklet show one object, and two tracklets that share a frame show two. A small
network learns by a contrastive loss to tell them apart, from the crops' principal components.

Any network can learn its tracklets by heart, and would then be sure even of identical animals. So
there are several, each of which is kept from some of the tracklets, and embeds just those.

They train on the CPU. Their steps are so small that a GPU is no quicker, and far slower if shared.

Shapes: F networks, N crops, C components, D the embedding's width.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mmvis.base.groups import Floats, Ints
from mmvis.formats.exemplars import Crops
from mmvis.tracking.tracklets import Poll, Tracklets

_FOLDS, _BLOCKS = 4, 12  # The networks take turns to leave a block of the video out.
_COMPONENTS, _HIDDEN, WIDTH = 128, 192, 32
_FITTED = 1500  # crops from which the components are found
_OUTLINE = 1.0  # the weight of the mask beside that of a colour
_SHORTEST = 4  # frames of a tracklet that teaches. Shorter ones are often of merged masks.
_GROUPS, _GROUP = 8, 8  # A step compares so many runs of so many crops that follow each other.
_STEPS = 14  # times the root of the number of crops
_RATE = 2e-3
_NOISE = 0.2  # that is added to the components in training
_CHUNK = 1024


class Embedding:
    """Maps crops to vectors, which lie near each other for one animal.

    Args:
        crops: in the order of their frames.
        members: each crop's position among the `tracklets`.
    """

    def __init__(
        self,
        crops: Crops,
        members: Ints,
        tracklets: Tracklets,
        seed: int,
        poll: Poll,
    ) -> None:
        self.generator, self.poll = torch.Generator().manual_seed(seed), poll
        self.rng = np.random.default_rng(seed)
        ranks = (tracklets.first + tracklets.last).argsort(kind="stable").argsort()
        self.folds = ranks * min(_BLOCKS, len(ranks)) // len(ranks) % _FOLDS  # of each tracklet
        self._find_components(crops[self.rng.permutation(len(crops))[:_FITTED]])
        inputs = self._components(crops)
        self._train(inputs, members, tracklets)
        self._align(inputs[:, :: len(crops) // _FITTED + 1])

    def __call__(self, crops: Crops, members: Ints | None = None) -> Floats:
        """Returns [N, D], by the network that has not seen a crop's tracklet, or else by all."""
        vectors = []
        for inputs in self._components(crops).split(_CHUNK, 1):
            self.poll()
            vectors.append((self._outputs(inputs) @ self.maps).double().numpy())
        each = np.concatenate(vectors, 1)
        return each.mean(0) if members is None else each[self.folds[members], range(len(crops))]

    def _find_components(self, crops: Crops) -> None:
        """Finds the principal components of the crops and their mirror images, half whitened."""
        pixels = torch.from_numpy(np.concatenate([crops, crops[:, ::-1]])).float()
        inside = pixels[::8][pixels[::8, ..., 3] > 127][:, :3]
        # The colours count by their difference from the usual one, and the mask by itself.
        self.colours = torch.eye(4) / (inside.std(0).mean().nan_to_num() + 2)
        self.colours[3, :3] = -inside.mean(0).nan_to_num() / 255 * self.colours[0, 0]
        self.colours[3, 3] = _OUTLINE / 255
        rows = (pixels @ self.colours).flatten(1)
        rows -= (mean := rows.mean(0))
        basis = torch.randn(rows.shape[1], _COMPONENTS, generator=self.generator)
        for _ in range(2):
            self.poll()
            basis = torch.linalg.qr(rows.T @ (rows @ basis)).Q
        variances, turn = torch.linalg.eigh((rows @ basis).T.cov(correction=0))
        basis = basis @ turn / (variances.clamp(min=0) + 1e-3 * variances.mean() + 0.01) ** 0.25
        basis /= (rows @ basis).std() + 0.01
        self.offset = mean @ basis
        self.basis = self.colours @ basis.view(*crops.shape[1:], -1)

    def _components(self, crops: Crops) -> Tensor:
        """Returns [2, N, C], for the crops and for their mirror images."""
        both = torch.stack([self.basis, self.basis.flip(0)]).flatten(1, 3)
        parts = []
        for some in torch.from_numpy(crops).split(_CHUNK):
            self.poll()
            parts.append(some.flatten(1).float() @ both - self.offset)
        return torch.cat(parts, 1)

    def _outputs(self, inputs: Tensor) -> Tensor:
        """Returns [F, N, D], as the mean over a crop and its mirror image."""
        return (_forward(self.weights, inputs[0]) + _forward(self.weights, inputs[1])) / 2

    def _train(self, inputs: Tensor, members: Ints, tracklets: Tracklets) -> None:
        shapes = (_COMPONENTS, _HIDDEN), (1, _HIDDEN), (_HIDDEN, WIDTH)
        first = [torch.randn(x, generator=self.generator) / (3 * _HIDDEN) ** 0.5 for x in shapes]
        steps = int(_STEPS * len(members) ** 0.5)
        weights = [x.repeat(_FOLDS, 1, 1).requires_grad_() for x in first]
        moments, inputs = [torch.zeros(2, *x.shape) for x in weights], inputs.flatten(0, 1)
        batches = self._batches(members, tracklets)
        for step, (rows, are_apart, taught) in zip(range(1, steps + 1), batches, strict=False):
            self.poll()
            noise = _NOISE * torch.randn(len(rows), _COMPONENTS, generator=self.generator)
            with torch.enable_grad():
                loss = _contrastive_loss(_forward(weights, inputs[rows] + noise), are_apart, taught)
                rate = _RATE * min(10 * step / steps, 1 - step / steps)
                _adam(weights, torch.autograd.grad(loss, weights), moments, step, rate)
        self.weights = [x.detach() for x in weights]

    def _batches(
        self, members: Ints, tracklets: Tracklets
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Yields pairs of crops without end.

        A batch has the rows [2 * pairs] among the crops and their mirror images, which pairs show
        different objects [pairs, pairs], and which network learns from which [F, pairs].
        """
        order, counts = members.argsort(kind="stable"), np.bincount(members)
        starts, lengths = counts.cumsum() - counts, tracklets.lengths[members]
        teachers = members[lengths >= min(_SHORTEST, lengths.max())]
        while True:
            runs = self.rng.integers(len(teachers), size=(_GROUPS, 1)) + np.arange(_GROUP)
            chosen = teachers[runs.ravel() % len(teachers)]
            rows = order[starts[chosen] + self.rng.integers(counts[chosen], size=(2, len(chosen)))]
            rows += len(members) * self.rng.integers(2, size=rows.shape)
            overlaps = tracklets.first[chosen, None] <= tracklets.last[chosen]
            are_apart = overlaps & overlaps.T & (chosen[:, None] != chosen)
            taught = self.folds[chosen] != np.arange(_FOLDS)[:, None]
            yield torch.tensor(rows.ravel()), torch.tensor(are_apart), torch.tensor(taught)

    def _align(self, inputs: Tensor) -> None:
        """Finds for each network a linear map [F, D, D] into a space that all of them share."""
        outputs = self._outputs(inputs).double()
        joined = outputs.transpose(0, 1).flatten(1)
        shared = joined @ torch.linalg.eigh(joined.T @ joined).eigenvectors[:, -WIDTH:]
        products = outputs.mT @ outputs
        ridge = torch.eye(WIDTH) * (1e-4 * products.diagonal(0, 1, 2).mean() + 1e-9)
        self.maps = torch.linalg.solve(products + ridge, outputs.mT @ shared).float()


def _forward(weights: list[Tensor], inputs: Tensor) -> Tensor:
    return functional.gelu(inputs @ weights[0] + weights[1]) @ weights[2]


def _contrastive_loss(outputs: Tensor, are_apart: Tensor, taught: Tensor) -> Tensor:
    """Has each crop pick its partner from those of other objects, by the squared distance."""
    left, right = outputs.chunk(2, 1)
    logits = 2 * left @ right.mT - left.square().sum(2)[..., None] - right.square().sum(2)[:, None]
    rivals = logits.masked_fill(~(are_apart & taught[:, None] & taught[..., None]), -1e4)
    own = logits.diagonal(0, 1, 2)
    return functional.softplus(torch.stack([rivals.logsumexp(1), rivals.logsumexp(2)]) - own).mean()


@torch.no_grad()
def _adam(
    weights: list[Tensor],
    gradients: tuple[Tensor, ...],
    moments: list[Tensor],
    step: int,
    rate: float,
) -> None:
    """Takes a step of Adam. Importing torch's own would take longer than most videos train."""
    for weight, gradient, (mean, square) in zip(weights, gradients, moments, strict=True):
        mean.lerp_(gradient, 0.1 / (1 - 0.9**step))
        square.lerp_(gradient.square(), 0.01 / (1 - 0.99**step))
        weight.addcdiv_(mean, square.sqrt() + 1e-8, value=-rate)
