"""tracks.csv: a row for each object in each frame."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from mmvis.base.files import Lines
from mmvis.base.processes import NO_PROCESSES, SideProcesses
from mmvis.base.tables import cell, marked
from mmvis.inference.outputs.base import Sink, Step
from mmvis.inference.tracked import COLUMNS, TrackedFrame, measure_masks

HEADER = ",".join(["video", *COLUMNS]) + "\n"


@contextmanager
def table(
    path: Path, title: str, classes: Iterable[str], processes: SideProcesses = NO_PROCESSES
) -> Iterator[Sink]:
    video, names = cell(title), {name: cell(name) for name in classes}

    def sink(frames: Sequence[TrackedFrame]) -> list[Step]:
        measure_masks([found for frame in frames for found in frame.objects], processes)
        return [partial(lines.add, "".join(_rows(video, names, x) for x in frames))]

    with closing(Lines(path)) as lines:
        lines.add(marked(HEADER, [title, *names]))
        yield sink


def _rows(video: str, names: Mapping[str, str], frame: TrackedFrame) -> str:
    place = f"{video},{frame.index},{'' if frame.time is None else f'{frame.time:.4f}'}"
    rows = []
    for found in frame.objects:
        (x1, y1, x2, y2), (x, y), area = found.box, found.centroid, found.area
        box = f"{x1:.1f},{y1:.1f},{x2:.1f},{y2:.1f}"
        shape = f"{x:.2f},{y:.2f},{area},{found.orientation:.1f}" if area else ",,0,"
        rows.append(f"{place},{found.track},{names[found.name]},{found.score:.4f},{box},{shape}\n")
    return "".join(rows)
