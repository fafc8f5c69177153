"""Takes the paths out of a config that goes into a file for sharing, as they name users."""

import logging
import os
import re
from typing import Any

from mmvis.config.sections import Values

log = logging.getLogger(__name__)

# What stands in for each of mmvis's own settings that hold a path, by how its dotted key ends.
_PLACEHOLDERS = {
    "work_dir": "work_dirs/exported",
    "load_from": None,
    "resume_from": None,
    "model.pretrained": None,
    ".ann_file": None,
    ".img_prefix": "",
}
_PATH_OR_URL = re.compile(r"^(~|\.{0,2}/|\\\\)|:[/\\]")


def without_paths(values: Values) -> Values:
    """Returns a config's values without the places of its data, weights and work directory.

    An option of a user's own part is emptied, with a warning, if it is a path or a URL.
    """
    return _cleaned(values, "")


def _cleaned(value: Any, key: str) -> Any:
    if isinstance(value, dict):
        return {name: _cleaned(item, f"{key}.{name}".lstrip(".")) for name, item in value.items()}
    for ending, placeholder in _PLACEHOLDERS.items():
        if key.endswith(ending) and ".options." not in key:
            return placeholder
    if isinstance(value, list | tuple):
        return [_cleaned(item, key) for item in value]
    if isinstance(value, str) and _is_path(value):
        log.warning(
            "%s is a path, so the exported file holds it empty. Whoever needs it there must set "
            "it with --cfg-options.",
            key,
        )
        return ""
    return value


def _is_path(text: str) -> bool:
    has_folders = "/" in text or os.sep in text
    return bool(_PATH_OR_URL.search(text)) or (has_folders and os.path.lexists(text))
