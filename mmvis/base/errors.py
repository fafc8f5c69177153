"""The error that users see, and help in wording it."""

import difflib
from collections.abc import Iterable

from mmvis import __version__


class MmvisError(Exception):
    """A fault that the user can mend. The message gives the place, the cause and the remedy."""

    status = 1  # of the command
    shared = False  # Every rank raises it.
    silent = False  # Another rank reports it.


class Unfinished(MmvisError):
    """A run stopped on request, with its work saved. The same command continues it."""

    status = 75  # EX_TEMPFAIL


class VideoFault(MmvisError):
    """One video cannot be tracked, though others may."""


def suggestion(name: str, valid: Iterable[str]) -> str:
    """A sentence that names the nearest valid name, or all of them if none is near."""
    names = sorted(valid)
    near = difflib.get_close_matches(name, names, n=1)
    return f"Did you mean {near[0]}?" if near else f"Choose from: {', '.join(names)}."


def listing(items: Iterable[object], limit: int = 6) -> str:
    """The first few items, and how many follow."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - limit} more" if len(words) > limit else ""
    return ", ".join(words[:limit]) + rest


def counted(number: float, one: str, many: str = "") -> str:
    """As in "1 class" and "2 classes". `many` is for words that an "s" or "es" does not suit."""
    return f"{number} {one if number == 1 else many or one + ('es' if one[-1] == 's' else 's')}"


def require_version(where: object, found: object, version: int) -> None:
    """Of a stored file's format."""
    if found != version:
        raise MmvisError(
            f"{where} has format version {found}, and mmvis {__version__} reads version {version}. "
            "Upgrade mmvis."
        )
