"""Finds, outlines and follows the objects in videos, by MaskTrack R-CNN or VidEoMT.

The public names are those in `__init__.pyi`. Each is imported on first use, so that commands
without a network start without torch.
"""

import lazy_loader

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
