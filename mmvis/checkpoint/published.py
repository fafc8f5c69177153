"""Lists the published models that have a short name, which serves wherever weights are given."""

import textwrap
from typing import NamedTuple

from mmvis.checkpoint.classes import KNOWN
from mmvis.config.schema import ClassSet

# The names of the files here end in the start of their SHA-256.
PYTORCH_MODELS = "https://download.pytorch.org/models/"
COCO_URL = PYTORCH_MODELS + "maskrcnn_resnet50_fpn_coco-bf2d0c1e.pth"
# What Hugging Face calls a model's weights, with the preferred name first.
HUB_FILES = ("model.safetensors", "pytorch_model.bin")


class Published(NamedTuple):
    """Describes a published model: where it is, what it knows and how well it scores."""

    source: str
    network: str
    classes: ClassSet
    ap: float  # of masks, as its authors report it on the validation set of those classes
    parameters: int  # millions


def _videomt(size: str, classes: ClassSet, ap: float) -> Published:
    source = f"hf://tue-mps/videomt-dinov2-{size}-{classes}"
    return Published(source, "VidEoMT", classes, ap, {"small": 24, "base": 94, "large": 318}[size])


DEFAULT_MODEL = "ytvis2019-small"
MODELS = {
    DEFAULT_MODEL: _videomt("small", "ytvis2019", 52.8),
    "ytvis2019-base": _videomt("base", "ytvis2019", 58.2),
    "ytvis2019-large": _videomt("large", "ytvis2019", 68.6),
    "ytvis2021-large": _videomt("large", "ytvis2021", 63.1),
    "ovis-large": _videomt("large", "ovis", 52.5),
    "coco": Published(COCO_URL, "Mask R-CNN", "coco", 34.6, 44),
}
_DATA_SETS: dict[ClassSet, str] = {
    "ytvis2019": "YouTube-VIS 2019",
    "ytvis2021": "YouTube-VIS 2021",
    "ovis": "OVIS",
    "coco": "COCO",
}
_NOTES = (
    f"The default is {DEFAULT_MODEL}. AP is the authors' figure for masks on that data set's "
    "validation part, so it compares models of one data set only. COCO's is of single pictures.",
    "Terms of VidEoMT (huggingface.co/tue-mps): the weights' licence is not confirmed, and "
    "YouTube-VIS and OVIS restrict commercial use. Read the model's page and the data set's terms.",
    "Terms of Mask R-CNN (torchvision): the code is under the BSD licence. The weights may be "
    "bound by the terms of COCO and ImageNet, on which they were trained.",
)


def catalogue() -> str:
    """Returns a table of the models, with their terms of use and their classes."""
    line = "{:<17}{:<12}{:<18}{:>7}{:>6}{:>10}".format
    table = [line("Name", "Network", "Data set", "Classes", "AP", "Download")]
    for name, (_, network, classes, ap, parameters) in MODELS.items():
        size = f"{round(4 * parameters, -1)} MB"  # in fp32
        table.append(line(name, network, _DATA_SETS[classes], len(KNOWN[classes]), ap, size))
    lists = [f"Classes of {title}: {' '.join(KNOWN[key])}" for key, title in _DATA_SETS.items()]
    return "\n\n".join(["\n".join(table), *(textwrap.fill(x, 80) for x in (*_NOTES, *lists))])
