"""Makes a network find only some of its classes."""

import logging
import re
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mmvis.base.errors import MmvisError, listing, suggestion
from mmvis.checkpoint.classes import map_classes
from mmvis.model.network import Network

log = logging.getLogger(__name__)

_NEVER = -1e4  # a logit whose probability is zero, and which half precision holds


def keep_classes(network: Network, names: Sequence[str]) -> None:
    """Turns all other classes into background, so that they use none of a frame's detections."""
    if not names:
        raise MmvisError("The list of classes is empty. Name one at least, or leave it out.")
    labels = sorted({label for name in names for label in labels_named(name, network.classes)})
    layers = [name for name, layer in network.class_layers().items() if layer.background]
    if not layers:
        raise MmvisError(
            "Classes cannot be chosen, since no head of this model lists a layer with a "
            "background in its by_class."
        )
    for layer in map(network.get_submodule, layers):
        layer.chosen = _Chosen(labels, len(network.classes))  # It is copied and moved with it.
        layer.register_forward_hook(lambda layer, _, logits: layer.chosen(logits))
    log.info("Keeping only %s", listing(network.classes[label] for label in labels))


def keep_all_classes(network: Network) -> dict[str, Tensor]:
    """Undoes `keep_classes`, and returns the buffers that this has changed, by name."""
    return {
        f"{name}.wanted": module.wanted.fill_(True)
        for name, module in network.named_modules()
        if isinstance(module, _Chosen)
    }


def labels_named(name: str, classes: Sequence[str]) -> list[int]:
    """Returns the label of the class so named, in any spelling, or else of those under the name."""
    spellings = (str, lambda text: re.sub(r"[\s_-]+", "", text).casefold())
    for spelt in spellings:
        if found := [label for label, known in enumerate(classes) if spelt(known) == spelt(name)]:
            return found
    if found := [label for label, row in enumerate(map_classes(classes, [name])) if row == 0]:
        return found
    raise MmvisError(f"This model has no class {name}. {suggestion(name, classes)}")


class _Chosen(nn.Module):
    """Moves the probability of unwanted classes to the background, which is the last logit.

    An object that is most likely of such a class is background altogether: a cat is no faint dog.
    """

    wanted: Tensor  # [classes]

    def __init__(self, labels: Sequence[int], count: int) -> None:
        super().__init__()
        wanted = torch.tensor([label in labels for label in range(count)])
        self.register_buffer("wanted", wanted, persistent=False)

    def forward(self, logits: Tensor) -> Tensor:
        classes, background = logits.float().split([len(self.wanted), 1], -1)
        kept = self.wanted & self.wanted[classes.argmax(-1, keepdim=True)]
        others = torch.cat([classes.masked_fill(kept, _NEVER), background], -1)
        return torch.cat([classes.masked_fill(~kept, _NEVER), others.logsumexp(-1, True)], -1)
