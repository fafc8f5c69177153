"""Refuses well-known files that mmvis does not read, by their tool's name and with a way out."""

import re
from collections.abc import Iterable

from mmvis.base.errors import MmvisError
from mmvis.base.files import read_head
from mmvis.formats.clips import Source

_CLASSES = "whose values are classes and not objects"
_POINTS = "Write a CSV with the columns frame, track, x and y from it"
# A file's path ends as the first pattern, and its start holds the second.
_KNOWN = (
    (r"/_classes\.csv", r"Pixel Value", f"belongs to Roboflow's semantic masks, {_CLASSES}",
     'Export the project as "COCO Segmentation"'),
    (r"/SegmentationClass/.*\.png", "", f"is a mask in Pascal VOC's layout, {_CLASSES}",
     'Export as COCO, or from CVAT as "CVAT for video 1.1"'),
    (r"\.xml", r"<annotation[\s>]", "holds Pascal VOC's boxes", "Export them as COCO or YOLO"),
    (r"\.xml", r"<TrackMate", "is a TrackMate session", "Export its table of spots as CSV"),
    (r"\.json", r'"(from_name|completed_by)"', "is Label Studio's own JSON", "Export it as COCO"),
    (r"\.json", r"_via_|\"shape_attributes\"", "is from the VGG Image Annotator",
     "Export its annotations as COCO"),
    (r"/CollectedData[^/]*\.h5", "", "holds DeepLabCut's labels",
     "Give the CSV that DeepLabCut saves beside it"),
    (r"\.csv", r"(?s)^scorer.*likelihood", "holds DeepLabCut's predictions",
     "Give the project's folder labeled-data"),
    (r"\.analysis\.h5", "", "is SLEAP's analysis file", "Give the project's .slp file"),
    (r"/trajectories/.*\.(npy|h5)", "", "holds idtracker.ai's trajectories", _POINTS),
)  # fmt: skip


def refuse_known_files(files: Iterable[Source]) -> None:
    """Raises an MmvisError for the first of these files that is of a well-known other format."""
    for file in files:
        path = file.path.absolute().as_posix()
        for ending, start, what, remedy in _KNOWN:
            if re.search(f"{ending}$", path) and re.search(start, read_head(file.path)):
                raise MmvisError(f"{file} {what}. mmvis does not read that. {remedy}.")
