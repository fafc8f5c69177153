"""Names the rows of a checkpoint's per-class layers, and transfers them to other classes."""

import logging
from collections.abc import Mapping, Sequence

from mmvis.base.errors import MmvisError
from mmvis.checkpoint.classes import KNOWN
from mmvis.checkpoint.dialects import Tensors
from mmvis.checkpoint.weights import Weights
from mmvis.config.schema import RCNN, ClassSet
from mmvis.model.network import Network

log = logging.getLogger(__name__)


def class_names_of(
    weights: Weights, chosen: ClassSet | None, expected: Sequence[str]
) -> list[str] | None:
    """Returns the names of the weights' classes, or None if nothing tells them.

    An mmvis checkpoint has its names. For any other file the `chosen` set comes first, then the
    names that it stores, and then the `expected` or a known set of the same length.
    """
    count = weights.class_count
    if weights.meta and weights.classes:
        return weights.classes
    if chosen:
        if len(KNOWN[chosen]) != count:
            raise MmvisError(
                f"checkpoint_classes = {chosen!r} has {len(KNOWN[chosen])} classes, but "
                f"{weights.path} has {count}. Choose another set, or None."
            )
        return KNOWN[chosen]
    if weights.classes:
        return weights.classes
    guesses = {"the annotations": list(expected), "ovis": KNOWN["ovis"]}
    if weights.family == RCNN:  # VidEoMT is published with either year's 40 classes.
        guesses["ytvis2019"] = KNOWN["ytvis2019"]
    for origin, names in guesses.items():
        if len(names) == count:
            # The published 40-class R-CNNs without names are all of 2019.
            likely = names == KNOWN["ytvis2019"] == list(expected)
            log.log(
                logging.INFO if likely else logging.WARNING,
                "%s does not name its classes: taking them to be those of %s. "
                "If they are not, set checkpoint_classes.",
                weights.path,
                origin,
            )
            return names
    return None


def transfer_rows(weights: Weights, model: Network, source_rows: Mapping[int, int]) -> Tensors:
    """Returns the model's per-class layers, with rows copied from the weights.

    `source_rows` maps a class of the model to one of the weights. A layer that the weights lack, or
    have in another shape, is left out.
    """
    transferred = {}
    for module, layer in model.class_layers().items():
        background = {-1: -1} if layer.background else {}
        for name, fresh in model.get_submodule(module).state_dict(prefix=f"{module}.").items():
            source, target = weights.tensors.get(name), fresh.clone()
            shape = ((weights.class_count + len(background)) * layer.rows, *target.shape[1:])
            if source is not None and source.shape == shape:
                theirs, ours = (x.unflatten(0, (-1, layer.rows)) for x in (source, target))
                for row, source_row in {**source_rows, **background}.items():
                    ours[row] = theirs[source_row]
                transferred[name] = target
    return transferred
