"""Notices a file in the place of another kind, as when an argument is left out or two swap."""

import difflib
from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmvis.base.errors import MmvisError
from mmvis.base.files import read_start
from mmvis.checkpoint.published import HUB_FILES, MODELS

_WEIGHTS, _CONFIG, _JSON = "a checkpoint", "a config", "a JSON file"
_VIDEO, _IMAGE, _TABLE = "a video", "an image", "a table"
_KINDS = {".py": _CONFIG, ".json": _JSON, ".csv": _TABLE}
_KINDS |= dict.fromkeys((".pth", ".pt", ".safetensors", ".ckpt", ".onnx"), _WEIGHTS)
# By argument: what it should be, and which of the kinds above can be that.
_EXPECTED = {
    "checkpoint": (_WEIGHTS, {_WEIGHTS}),
    "load_from": (_WEIGHTS, {_WEIGHTS}),
    "resume_from": (_WEIGHTS, {_WEIGHTS}),
    "config": (_CONFIG, {_CONFIG, _JSON}),
    "annotations": ("an annotation file", {_JSON}),
    "results": ("a results file", {_JSON}),
    "file": ("labels or results", {_JSON}),
    "truth": ("an annotation file", {_JSON}),
    "data": ("a data set or a video", {_JSON, _VIDEO}),
    "sources": ("a source", {_VIDEO, _IMAGE, _JSON, _TABLE}),
}


def require_kinds(parser: ArgumentParser, args: Namespace) -> None:
    """Refuses an argument whose file is of another kind than belongs there."""
    for name, (expected, fitting) in _EXPECTED.items():
        given = getattr(args, name, None) or []
        for value in given if isinstance(given, list) else [given]:
            if (kind := _kind(Path(value))) and kind not in fitting:
                raise MmvisError(
                    f"{value} is {kind}, where {expected} belongs. The form is: "
                    + _form(parser, name)
                )


def is_model(word: str) -> bool:
    """Tells whether the first of several arguments is the model, or footage as the rest are."""
    if "://" in word:
        return True
    if not (path := Path(word).expanduser()).exists():
        kind = _kind_of(path.suffix.lower())
        return kind == _WEIGHTS if kind else bool(difflib.get_close_matches(word, MODELS))
    if path.is_dir():
        if word in MODELS:
            raise MmvisError(f"{word} is a model and a folder. Write --model {word} or ./{word}.")
        return any((path / name).is_file() for name in ("latest.pth", *HUB_FILES))
    if kind := _kind(path):
        return kind not in (_VIDEO, _IMAGE)
    if not path.is_file():  # Opening a pipe would wait for its writer.
        return False
    start = read_start(path, 9)
    # Weights are a zip, a pickle or safetensors.
    return start.startswith((b"PK\x03\x04", b"\x80\x02")) or start[7:] == b"\x00{"


def _form(parser: ArgumentParser, name: str) -> str:
    """Returns the command with its positional arguments, and with `name` if that is a flag."""
    positionals = [action.dest.upper() for action in parser._actions if not action.option_strings]
    flag = [] if name.upper() in positionals else [f"--{name}", "FILE"]
    return " ".join([parser.prog, *positionals, *flag])


def _kind(path: Path) -> str | None:
    return _kind_of(path.suffix.lower()) if path.is_file() else None


def _kind_of(suffix: str) -> str | None:
    if not suffix or suffix in _KINDS:
        return _KINDS.get(suffix)
    from mmvis.video.folders import IMAGE_SUFFIXES
    from mmvis.video.footage import VIDEO_SUFFIXES

    return _IMAGE if suffix in IMAGE_SUFFIXES else _VIDEO if suffix in VIDEO_SUFFIXES else None
