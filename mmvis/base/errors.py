"""Defines the errors that users see, and helps to word their messages."""

import difflib
from collections.abc import Iterable
from importlib.util import find_spec

from mmvis import __version__

INTERRUPTED, OUTPUT_CLOSED = 130, 141  # exit statuses, as a shell reports SIGINT and SIGPIPE


class MmvisError(Exception):
    """Reports a fault that the user can correct, with its place, its cause and the remedy.

    It takes the message as its argument. A command prints that without a traceback, and exits with
    `status`.
    """

    status = 1  # of the command
    shared = False  # Every rank raises it.
    silent = False  # Another rank reports it.


class Unfinished(MmvisError):
    """Reports that a run stopped on request with its work saved. The same command continues it."""

    status = 75  # EX_TEMPFAIL


class VideoFault(MmvisError):
    """Reports that one video cannot be tracked, though others may be."""


def suggestion(name: str, valid: Iterable[str]) -> str:
    """Returns a sentence that names the nearest valid name, or all of them if none is near."""
    names = sorted(valid)
    near = difflib.get_close_matches(name, names, n=1)
    return f"Did you mean {near[0]}?" if near else f"Choose from: {', '.join(names)}."


def listing(items: Iterable[object], limit: int = 6) -> str:
    """Returns the first `limit` items as text, followed by how many more there are."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - limit} more" if len(words) > limit else ""
    return ", ".join(words[:limit]) + rest


def counted(number: float, one: str, many: str = "") -> str:
    """Returns a number with its noun, as in "1 class" and "2 classes".

    `many` is the plural, for words that an "s" or "es" does not suit.
    """
    return f"{number} {one if number == 1 else many or one + ('es' if one[-1] == 's' else 's')}"


def require_extra(extra: str, user: str, *packages: str) -> None:
    """Refuses to go on without these packages of an extra. `user` is what needs them."""
    if not all(map(find_spec, packages)):
        raise MmvisError(f'{user} needs the {extra} extra. Run: pip install "mmvis[{extra}]"')


def require_version(where: object, found: object, version: int) -> None:
    """Refuses a stored file unless the format version `found` in it is `version`."""
    if found != version:
        raise MmvisError(
            f"{where} has format version {found}, and mmvis {__version__} reads version {version}. "
            "Upgrade mmvis."
        )
