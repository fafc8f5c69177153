"""Lists the public names. `__init__.py` reads this file, and so do type checkers."""

from .base.errors import MmvisError as MmvisError
from .config import load_config as load_config
from .data.batch import Batch as Batch
from .data.batch import ClipBatch as ClipBatch
from .data.samples import Augmentation as Augmentation
from .data.samples import ClipSample as ClipSample
from .data.samples import Sample as Sample
from .data.truth import draw_masks as draw_masks
from .evaluation import evaluate as evaluate
from .evaluation.scores import Scores as Scores
from .formats.tracks_folder import load_tracks as load_tracks
from .inference.loading import load_model as load_model
from .inference.streams import Model as Model
from .inference.streams import Stream as Stream
from .inference.tracked_frames import TrackedFrame as TrackedFrame
from .inference.tracked_frames import TrackedObject as TrackedObject
from .inference.tracked_frames import columns as columns
from .measures import measure as measure
from .measures.measurer import Measures as Measures
from .model.backbones.protocol import Backbone as Backbone
from .model.network import ClassLayer as ClassLayer
from .model.network import Detections as Detections
from .model.network import Network as Network
from .model.network import Past as Past
from .model.query.selection import select_masks as select_masks
from .model.rcnn.box_head import BoxHead as BoxHead
from .model.rcnn.extra_heads import ExtraHead as ExtraHead
from .model.rcnn.extra_heads import Regions as Regions
from .model.rcnn.extra_heads import Targets as Targets
from .model.rcnn.mask_head import MaskHead as MaskHead
from .model.rcnn.necks import Neck as Neck
from .model.rcnn.rpn import RPN as RPN
from .model.rcnn.track_head import TrackHead as TrackHead
from .pipelines.finetune import finetune as finetune
from .structures.detections import FrameDetections as FrameDetections
from .structures.video_tracks import VideoTracks as VideoTracks
from .tracking.linking import Tracker as Tracker
from .tracking.linking import new_tracker as new_tracker
from .training.run import train as train

__version__: str
__all__: list[str]
