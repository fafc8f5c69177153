"""Plans which batches make up each step.

An epoch is a list of batches that does not depend on the number of ranks. A step takes the next
few and deals them out; a rank that gets several accumulates their gradients.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from mmvis.base.errors import MmvisError, counted
from mmvis.checkpoint.native import Progress
from mmvis.config import Config


def batches_per_step(config: Config, ranks: int) -> int:
    """Returns how many batches a step has over all ranks."""
    wanted, at_once = config.data.pairs_per_step, config.data.imgs_per_gpu * ranks
    if wanted and wanted % at_once:
        raise MmvisError(
            f"data.pairs_per_step = {wanted} is not a multiple of {at_once}, which is "
            f"data.imgs_per_gpu on {counted(ranks, 'GPU')}. Change one of the three."
        )
    return (wanted or at_once) // config.data.imgs_per_gpu


def is_over(at: Progress, epochs: int, max_steps: int | None) -> bool:
    """Returns whether a run has reached its last epoch's end or its last step."""
    return at.epoch >= epochs or (max_steps is not None and at.iter >= max_steps)


@dataclass(frozen=True)
class Plan:
    """Divides a run of `epochs` epochs of `epoch_batches` batches into steps of `step_batches`."""

    epochs: int
    epoch_batches: int
    step_batches: int
    max_steps: int | None = None

    @property
    def epoch_steps(self) -> int:
        """Returns the number of steps in an epoch."""
        return -(-self.epoch_batches // self.step_batches)

    @property
    def total_steps(self) -> int:
        """Returns the number of steps in the run."""
        steps = self.epochs * self.epoch_steps
        return min(steps, self.max_steps or steps)

    def is_over(self, at: Progress) -> bool:
        """Returns whether no step is left after `at`."""
        return is_over(at, self.epochs, self.max_steps)

    def schedule_epochs(self, at: Progress) -> float:
        """Returns how far the schedule is, in epochs. `max_steps` compresses it to fit the run."""
        speed = self.epochs * self.epoch_steps / self.total_steps
        return min((at.epoch + at.batch / self.epoch_batches) * speed, self.epochs)

    def batches(self, at: Progress) -> list[int]:
        """Returns the next step's batches. An epoch's first batches fill up its last step."""
        return [(at.batch + offset) % self.epoch_batches for offset in range(self.step_batches)]

    def after(self, at: Progress) -> Progress:
        """Returns the progress one step after `at`."""
        batch = at.batch + self.step_batches
        if batch >= self.epoch_batches:
            return Progress(at.epoch + 1, 0, at.iter + 1)
        return Progress(at.epoch, batch, at.iter + 1)

    def steps(self, start: Progress) -> Iterator[Progress]:
        """Yields the progress before each of the steps that are left."""
        while not self.is_over(start):
            yield start
            start = self.after(start)

    def steps_into_epoch(self, at: Progress) -> int:
        """Returns how many of the epoch's steps are done.

        It counts back from the epoch's end, which holds even if the step's size changed on the way.
        """
        return self.epoch_steps + (at.batch - self.epoch_batches) // self.step_batches
