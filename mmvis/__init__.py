"""Video instance segmentation, by MaskTrack R-CNN or VidEoMT.

The names below are imported on first use, so that commands without a network start without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mmvis.base.errors import MmvisError
    from mmvis.config import load_config
    from mmvis.data.batch import Batch
    from mmvis.data.samples import Augmentation, ClipSample, Sample
    from mmvis.evaluation import evaluate
    from mmvis.evaluation.scores import Scores
    from mmvis.formats.tracks_folder import load_tracks
    from mmvis.inference.loading import load_model
    from mmvis.inference.streams import Model, Stream
    from mmvis.inference.tracked_frames import TrackedFrame, TrackedObject, columns
    from mmvis.measures import measure
    from mmvis.measures.measurer import Measures
    from mmvis.model.backbones.protocol import Backbone
    from mmvis.model.network import ClassLayer, Detections, Network
    from mmvis.model.rcnn.box_head import BoxHead
    from mmvis.model.rcnn.extra_heads import ExtraHead, Regions, Targets
    from mmvis.model.rcnn.mask_head import MaskHead
    from mmvis.model.rcnn.necks import Neck
    from mmvis.model.rcnn.rpn import RPN
    from mmvis.model.rcnn.track_head import TrackHead
    from mmvis.pipelines.finetune import finetune
    from mmvis.structures.detections import FrameDetections
    from mmvis.structures.video_tracks import VideoTracks
    from mmvis.tracking.linking import Tracker
    from mmvis.training.run import train

__version__ = "0.2.0"
__all__ = [
    "RPN",
    "Augmentation",
    "Backbone",
    "Batch",
    "BoxHead",
    "ClassLayer",
    "ClipSample",
    "Detections",
    "ExtraHead",
    "FrameDetections",
    "MaskHead",
    "Measures",
    "MmvisError",
    "Model",
    "Neck",
    "Network",
    "Regions",
    "Sample",
    "Scores",
    "Stream",
    "Targets",
    "TrackHead",
    "TrackedFrame",
    "TrackedObject",
    "Tracker",
    "VideoTracks",
    "columns",
    "evaluate",
    "finetune",
    "load_config",
    "load_model",
    "load_tracks",
    "measure",
    "train",
]

_HOMES = {
    "base.errors": ["MmvisError"],
    "config": ["load_config"],
    "evaluation": ["evaluate"],
    "evaluation.scores": ["Scores"],
    "formats.tracks_folder": ["load_tracks"],
    "structures.video_tracks": ["VideoTracks"],
    "inference.loading": ["load_model"],
    "inference.streams": ["Model", "Stream"],
    "inference.tracked_frames": ["TrackedFrame", "TrackedObject", "columns"],
    "measures": ["measure"],
    "measures.measurer": ["Measures"],
    "pipelines.finetune": ["finetune"],
    "training.run": ["train"],
    # For parts of a user's own: docs/extending.md.
    "data.batch": ["Batch"],
    "data.samples": ["Augmentation", "ClipSample", "Sample"],
    "model.backbones.protocol": ["Backbone"],
    "model.network": ["ClassLayer", "Detections", "Network"],
    "model.rcnn.box_head": ["BoxHead"],
    "model.rcnn.extra_heads": ["ExtraHead", "Regions", "Targets"],
    "model.rcnn.mask_head": ["MaskHead"],
    "model.rcnn.necks": ["Neck"],
    "model.rcnn.rpn": ["RPN"],
    "model.rcnn.track_head": ["TrackHead"],
    "structures.detections": ["FrameDetections"],
    "tracking.linking": ["Tracker"],
}


def __getattr__(name: str) -> object:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"mmvis.{home}"), name)
    raise AttributeError(f"module 'mmvis' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
