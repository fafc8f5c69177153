"""Describes a checkpoint in a few lines, for `mmvis inspect`."""

import textwrap
from collections import Counter
from collections.abc import Mapping

from msgspec.structs import replace

from mmvis.base.errors import MmvisError, counted
from mmvis.base.logs import quiet
from mmvis.checkpoint.sources import fetch
from mmvis.checkpoint.start import start_model
from mmvis.checkpoint.stored_config import config_for, incompatible_settings, refuse_stored_code
from mmvis.checkpoint.weights import Weights, read_weights
from mmvis.config import Config

_WRAPPER = textwrap.TextWrapper(
    100, subsequent_indent=" " * 11, break_long_words=False, break_on_hyphens=False
)


def summarise(
    source: str, chosen: str | None, options: Mapping[str, object], trust_code: bool
) -> str:
    """Returns a report of what a checkpoint holds, and of how it loads under a config.

    That is the `chosen` config, or else the checkpoint's or its family's, changed by `options`.
    """
    weights = read_weights(fetch(source))
    trusted = trust_code or chosen is not None
    config = config_for(weights, chosen, options)
    names = ", ".join(weights.classes) if weights.classes else "the file does not name them"
    at = weights.progress
    rows = {
        "Dialect": weights.dialect,
        "Geometry": weights.geometry.name if weights.geometry else "that of the config",
        "Classes": f"{weights.class_count}: {names}" if weights.class_count else "none",
        "Step": f"{at.iter}, with {counted(at.epoch, 'epoch')} finished" if at else "not stored",
        "Resumable": "yes" if at and weights.optimizer else "no",
    }
    lines = [_WRAPPER.fill(f"{title:<11}{text}") for title, text in rows.items()]
    trial = _try_loading(weights, replace(config, load_from=source), trusted)
    return "\n".join([f"File       {weights.path}", *lines, trial])


def _try_loading(weights: Weights, config: Config, trusted: bool) -> str:
    """Loads the weights as a run would, and returns the lines that say how that went."""
    classes = weights.classes or [f"class {n}" for n in range(max(weights.class_count, 1))]
    try:
        if not trusted:
            refuse_stored_code(weights, config.model)
        with quiet():
            model = start_model(config, classes, weights)
    except MmvisError as error:
        return f"Would not load: {error}"
    counts = Counter(
        name.partition(".")[0] for name in model.state_dict() if name in weights.tensors
    )
    fresh = [
        name for name, part in model.named_children() if part.state_dict() and name not in counts
    ]
    loaded = ", ".join(f"{part} ({count})" for part, count in counts.items())
    report = f"Loads      {loaded} tensors\nFresh      {', '.join(fresh) or 'nothing'}"
    changed = incompatible_settings(weights, config)
    return f"{report}\nTesting would refuse it: {changed}" if changed else report
