"""Holds the outcome of scoring, and prints it."""

from dataclasses import dataclass, field

from mmvis.evaluation.ap import METRICS
from mmvis.evaluation.mistakes import KINDS, Mistake

Figures = dict[str, float]

_OF_BOXES = " These figures are of boxes, since the masks were not kept. Track the videos again."


@dataclass(frozen=True)
class Scores:
    """Holds the figures that `mmvis.evaluate` returns. All but the switches run from 0 to 1.

    Attributes:
        summary: the twelve official figures, in their order. One without ground truth is -1.
        per_class: the AP of each class that has ground truth.
        identity: HOTA, DetA, AssA, IDF1 and switches over all classes, if they were asked for.
        identity_per_class: the same for each class.
        identity_per_video: the same for each video, with the worst first.
        mistakes: the list of mistakes, if it was asked for.
        boxes: whether boxes were compared, as they are if an early release kept no masks.
    """

    summary: Figures  # the official twelve, in their order
    per_class: Figures  # AP of the classes that have ground truth
    identity: Figures = field(default_factory=dict)  # over the masks of all classes
    identity_per_class: dict[str, Figures] = field(default_factory=dict)
    identity_per_video: dict[str, Figures] = field(default_factory=dict)  # the worst first
    mistakes: list[Mistake] | None = None
    boxes: bool = False  # Boxes were compared, since an early release kept no masks.

    def __str__(self) -> str:
        return self.report()

    def report(self, worst: int = 5) -> str:
        """Returns the text that `mmvis eval` prints, with the `worst` videos and mistakes."""
        lines = [_OF_BOXES, ""] if self.boxes else []
        for name, metric in METRICS.items():
            title = "Average Precision  (AP)" if "AP" in name else "Average Recall     (AR)"
            iou = "0.50:0.95" if metric.iou is None else f"{metric.iou:.2f}"
            lines.append(
                f" {title} @[ IoU={iou:<9} | area={metric.area:>6} | maxDets={metric.limit:>3} ]"
                f" = {self.summary[name]:.3f}"
            )
        width = max(map(len, self.per_class), default=0)
        lines += ["", " AP per class"]
        lines += [f"  {name:<{width}}  {value:.3f}" for name, value in self.per_class.items()]
        if self.identity:
            lines += _table("Identity", [("all", self.identity), *self.identity_per_class.items()])
            lines += _table("Worst videos", list(self.identity_per_video.items())[:worst])
        if self.mistakes is not None:
            lines += _mistakes(self.mistakes, worst)
        return "\n".join(lines)


def _mistakes(mistakes: list[Mistake], worst: int) -> list[str]:
    """Returns lines that count the mistakes, and list all switches and the longest others."""
    counts, lines = ["", f" {'Mistakes':<16}{'count':>9}{'frames':>9}"], []
    for kind in KINDS:
        found = [mistake for mistake in mistakes if mistake.kind == kind]
        counts.append(f"  {kind:<15}{len(found):9}{sum(x.frames for x in found):9}")
        listed = found if kind == "switch" else sorted(found, key=lambda x: -x.frames)[:worst]
        if listed:
            share = f", the longest {len(listed)}" if len(listed) < len(found) else ""
            lines += ["", f" {kind.capitalize()}{share}"]
        for x in listed:
            when = f"frames {x.frame} to {x.last_frame}" if x.frames > 1 else f"frame {x.frame}"
            lines.append(f"  {x.video}, {when}: {x}")
    return counts + lines


def _table(title: str, rows: list[tuple[str, Figures]]) -> list[str]:
    if not rows:
        return []
    width = max(len(title), *(len(name) + 1 for name, _ in rows))
    lines = ["", f" {title:<{width}}" + "".join(f"{name:>9}" for name in rows[0][1])]
    for name, figures in rows:
        cells = (f"{v:9}" if key == "switches" else f"{v:9.3f}" for key, v in figures.items())
        lines.append(f"  {name:<{width - 1}}" + "".join(cells))
    return lines
