"""Works out when a run must stop to keep its wall time, since no scheduler warns portably."""

import os
import re
import time

from mmvis.base.errors import MmvisError

START_TIME = "MMVIS_START_TIME"  # the variable by which a command hands STARTED to its processes
# The commands import this first, long before torch.
STARTED = float(os.environ.get(START_TIME, time.monotonic()))
_LEAST_MARGIN, _MOST_MARGIN = 8, 120


def parse_duration(text: str) -> int:
    """Returns the seconds in H:MM:SS, or in a plain number of them."""
    if found := re.fullmatch(r"(\d+):([0-5]\d):([0-5]\d)", text):
        return 3600 * int(found[1]) + 60 * int(found[2]) + int(found[3])
    if re.fullmatch(r"-?\d+", text):
        return int(text)
    raise MmvisError(f"Cannot read the time {text!r}. Write H:MM:SS, as in 12:00:00.")


def format_duration(seconds: int) -> str:
    """Returns seconds as H:MM:SS."""
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def deadline_for(limit: int) -> float:
    """Returns the time.monotonic() at which to stop, so as to have saved within `limit` seconds."""
    return STARTED + limit - min(max(limit / 20, _LEAST_MARGIN), _MOST_MARGIN)
