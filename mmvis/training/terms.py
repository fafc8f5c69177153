"""Checks a network's named loss terms, weights them and adds them up."""

from collections.abc import Mapping

import torch
from torch import Tensor

from mmvis.base.errors import MmvisError, suggestion

MOST_TERMS = 128
# The other fields of a step's record.
BOOKKEEPING = ("mode", "epoch", "iter", "step", "lr", "time", "data_time", "grad_norm", "skipped")


def with_total(terms: Mapping[str, Tensor], weights: Mapping[str, float]) -> dict[str, Tensor]:
    """Returns the weighted terms, and as `loss` the sum of those whose names start with "loss"."""
    losses = [x for x in terms if x.startswith("loss")] if isinstance(terms, Mapping) else []
    if not losses:
        raise MmvisError("The model's losses must be a dict, with a name that starts with loss_.")
    for name, term in terms.items():
        if name in ("loss", *BOOKKEEPING):
            raise MmvisError(f"The log has a field named {name} already. Rename your term.")
        if not isinstance(term, Tensor) or term.ndim:
            raise MmvisError(
                f"The term {name} must be a tensor of no dimensions, as .mean() gives."
            )
    if len(terms) >= MOST_TERMS:
        raise MmvisError(f"The model has {len(terms)} terms. Keep them under {MOST_TERMS}.")
    if unknown := [name for name in weights if name not in losses]:
        advice = suggestion(unknown[0], losses)
        raise MmvisError(f"train_cfg.loss_weights: the model has no {unknown[0]}. {advice}")
    weighted = {k: x.float() * weights[k] if k in weights else x.float() for k, x in terms.items()}
    return weighted | {"loss": torch.stack([weighted[name] for name in losses]).sum()}
