"""Makes masks from clicks and boxes, and propagates them through a video."""

from importlib.util import find_spec
from typing import Any

from mmvis.base.errors import MmvisError
from mmvis.prompts.protocol import Promptable

DEFAULT_MODEL = "hf://facebook/sam2.1-hiera-tiny"


def require_extra() -> None:
    """Refuses to go on without the label extra. It is quick, and so can come first."""
    if not find_spec("transformers"):
        raise MmvisError("SAM 2.1 needs the label extra. Run: pip install 'mmvis[label]'")


def load_model(source: str = DEFAULT_MODEL) -> Promptable[Any]:
    """Loads SAM 2.1 from a folder or from hf://OWNER/REPOSITORY, on the GPU if there is one."""
    require_extra()
    from mmvis.ops.device import Compute
    from mmvis.prompts.network import read_network
    from mmvis.prompts.sam import Sam

    return Sam(read_network(source), Compute.choose("auto"))
