"""Reports the steps that were skipped, and ends a run that has diverged."""

import logging
from collections.abc import Mapping

from mmvis.base.errors import MmvisError, listing

log = logging.getLogger(__name__)

MOST_SKIPS_IN_A_ROW = 20


class DivergenceWatch:
    """Counts the steps in a row whose update was not finite."""

    def __init__(self) -> None:
        self.skips_in_a_row = 0

    def check(self, step: int, numbers: Mapping[str, float], videos: list[str]) -> None:
        """Warns of a skipped step, and raises an MmvisError after too many in a row."""
        self.skips_in_a_row = self.skips_in_a_row + 1 if numbers["skipped"] else 0
        if not self.skips_in_a_row:
            return
        terms = ", ".join(f"{name}: {x:.4g}" for name, x in numbers.items() if name != "skipped")
        details = f"{terms}; videos: {listing(dict.fromkeys(videos), len(videos))}"
        if self.skips_in_a_row >= MOST_SKIPS_IN_A_ROW:
            raise MmvisError(
                f"Training has diverged: {self.skips_in_a_row} updates in a row were not finite "
                f"and were not applied, the last at step {step} ({details}). Check those videos' "
                "labels, lower optimizer.lr, or set precision=fp32."
            )
        log.warning("Step %d is not finite, and was not applied (%s)", step, details)
