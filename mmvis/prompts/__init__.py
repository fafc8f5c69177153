"""Makes masks from clicks and boxes, and propagates them through a video."""

from typing import Any

from mmvis.base.errors import require_extra
from mmvis.prompts.protocol import Promptable

DEFAULT_MODEL = "hf://facebook/sam2.1-hiera-tiny"


def load_model(source: str = DEFAULT_MODEL) -> Promptable[Any]:
    """Loads SAM 2.1 from a folder or from hf://OWNER/REPOSITORY, on the GPU if there is one."""
    require_extra("label", "SAM 2.1", "transformers")
    from mmvis.ops.device import Compute
    from mmvis.prompts.network import read_network
    from mmvis.prompts.sam import Sam

    return Sam(read_network(source), Compute.choose("auto"))
