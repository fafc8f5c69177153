"""Sorts users' names for videos and frames, and makes them safe as text and as file names."""

import os
import re
import shlex
import sys
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote, urlsplit

T = TypeVar("T")

_NAME_BYTES = 120
_FORBIDDEN = re.compile(r'[\x00-\x1f/\\:*?"<>|\ud800-\udfff]|^\.')
_DEVICE = re.compile(r"^(con|prn|aux|nul|(com|lpt)[0-9¹²³])(?= *(\.|$))", re.I)  # of Windows
_WHOLE = r"[0-9]{1,100}"
_DECIMAL = rf"(?<![0-9])(?<![0-9]\.){_WHOLE}\.{_WHOLE}(?!\.?[0-9])"  # as 0.25, but not 1.2.3


def as_text(name: object) -> str:
    r"""Returns a file's name, a path or an argument as text that can be written anywhere.

    Bytes that are not UTF-8 are spelt out, so that names stay distinct: caf\xe9 and caf\xe8.
    """
    return str(name).encode(errors="surrogateescape").decode(errors="backslashreplace")


def path_of(uri: str | None, text: str) -> Path:
    """Returns a stored path: from its URI if it has one, as a path that is not UTF-8 does."""
    if not uri:
        return Path(text)
    _, server, path, _, _ = urlsplit(uri)
    path = f"//{server}{path}" if server else re.sub("^/(?=[A-Za-z]:)", "", path)  # as in /C:/a
    return Path(unquote(path, errors="surrogateescape"))


def relative_path(path: Path | str, start: Path = Path()) -> Path:
    """Returns the way from `start` to a path, or the path itself if it is on another drive."""
    try:
        return Path(os.path.relpath(path, start))
    except ValueError:
        return Path(path)


def command(*words: object) -> str:
    """Returns the mmvis command with these arguments, quoted for this system's shell."""
    texts = ["mmvis", *map(as_text, words)]
    if sys.platform != "win32":
        return shlex.join(texts)
    return " ".join(x if re.fullmatch(r"[\w./:\\=-]+", x) else f'"{x}"' for x in texts)


def natural_order(name: str, number: str = _WHOLE) -> list[str | Decimal]:
    """Returns a sort key that puts 2.jpg before 10.jpg. For frames, use `in_frame_order`."""
    parts = re.split(f"({number})", name)
    return [Decimal(part) if index % 2 else part.casefold() for index, part in enumerate(parts)]


def in_frame_order(frames: Iterable[T], stem: Callable[[T], str] = str) -> list[T]:
    """Sorts frames by the numbers in their names, with t0.25 before t0.5, yet 1.9 before 1.10."""
    frames = list(frames)
    number = f"{_DECIMAL}|{_WHOLE}" if _fractions(map(stem, frames)) else _WHOLE
    return sorted(frames, key=lambda frame: natural_order(stem(frame), number))


def _fractions(names: Iterable[str]) -> set[str]:
    """Returns the digits after the points in these names, if they are decimal fractions.

    Fractions are written as short as can be, while a second counter would come to end in 0.
    Fractions of one width sort the same either way.
    """
    digits = {found.split(".")[1] for name in names for found in re.findall(_DECIMAL, name)}
    return set() if any(len(part) > 1 and part.endswith("0") for part in digits) else digits


def frame_numbers(names: Sequence[str]) -> list[int] | None:
    """Returns the number in each name that tells them all apart, as 12 in frame_0012_cam2.

    Where several do, it is the longest, and then the last. A time such as 0.25 numbers nothing.
    None means that no number does.
    """
    if len(set(map(len, _fractions(names)))) > 1:
        names = [re.sub(_DECIMAL, "", name) for name in names]
    found = [re.findall(r"[0-9]{1,18}", name)[::-1] for name in names]
    for column in sorted(zip(*found, strict=False), key=lambda column: -len(column[-1])):
        if len(set(numbers := list(map(int, column)))) == len(names):
            return numbers
    return None


def entries(folder: Path) -> list[Path]:
    """Lists a folder's content in natural order, less what macOS and others hide there."""
    shown = (path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))
    return sorted(shown, key=lambda path: (natural_order(path.name), path.name))


def file_names_for(names: Iterable[str]) -> list[str]:
    """Returns distinct names that any file system takes, and that cannot lead out of a folder."""

    def key(name: str) -> str:  # macOS takes both spellings of an accent for one name.
        return unicodedata.normalize("NFC", name).casefold()

    chosen: dict[str, str] = {}
    for name in names:
        plain = _DEVICE.sub(r"\g<0>_", _FORBIDDEN.sub("_", name.strip()))
        plain = plain.encode()[:_NAME_BYTES].decode(errors="ignore")
        unique = plain = re.sub("[. ]$", "_", plain) or "_"  # Windows would drop either.
        number = 1
        while key(unique) in chosen:
            number += 1
            unique = f"{plain}_{number}"
        chosen[key(unique)] = unique
    return list(chosen.values())
