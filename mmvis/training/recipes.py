"""Chooses the family that `finetune` trains, and fits each family's recipe to a user's labels."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from operator import attrgetter
from statistics import median_low
from typing import Any, NamedTuple

from mmvis.base.errors import MmvisError
from mmvis.checkpoint.weights import Weights
from mmvis.config import PLUS_CONFIG
from mmvis.config.query import MOST_QUERIES
from mmvis.config.schema import QUERY, RCNN, Config, RcnnConfig
from mmvis.config.sections import Values
from mmvis.labels.annotations import Annotations
from mmvis.labels.sizes import GOOD_SIDE, small_side
from mmvis.tracking.results import PLAIN_RESULTS

log = logging.getLogger(__name__)

# Proposals for each object. Some hundred anchors a level overlap it too well to be background, and
# all may score high: with less room before NMS, the clearest objects crowd the others out.
_PROPOSALS_EACH, _MOST_PROPOSALS = {"nms_pre": 100, "nms_post": 20, "max_num": 20}, 2000
_SMALL_OBJECTS_IOU = 0.05  # No anchor overlaps an object of 16x16 pixels by the usual 0.3.

Options = dict[str, object]


class Recipe(NamedTuple):
    """Holds how `finetune` trains one model family."""

    title: str
    config: str
    least_steps: int
    always: Options  # over any config of the family
    unless_named: Options  # over a config that the user did not name
    make_room: Callable[[Any, Annotations, Weights | None], Options]  # for the labelled objects


def _room_in_rcnn(config: RcnnConfig, labels: Annotations, start: Weights | None) -> Options:
    """Returns limits for twice the fullest frame's objects, and a lower IoU for tiny objects."""
    most, iou = labels.most_objects(), config.train_cfg.rpn.assigner.min_pos_iou
    stages = ["test_cfg.rpn"]
    if config.train_cfg.rpn_proposal:
        stages.append("train_cfg.rpn_proposal")
    wanted = {"test_cfg.rcnn.max_per_img": 2 * most} | {
        f"{stage}.{limit}": min(each * most, _MOST_PROPOSALS)
        for stage in stages
        for limit, each in _PROPOSALS_EACH.items()
    }
    tiny = small_side(labels, config.data.test.scales[0]) < GOOD_SIDE * 3 / 4
    least_iou = min(iou, _SMALL_OBJECTS_IOU) if tiny else iou
    return _at_least(wanted, config) | {"train_cfg.rpn.assigner.min_pos_iou": least_iou}


def _room_in_queries(config: Config, labels: Annotations, start: Weights | None) -> Options:
    """Returns limits for twice the fullest frame's objects. Trained queries keep their number."""
    room = min(2 * labels.most_objects(), MOST_QUERIES)
    queries = {"model.queries": room} if not start or start.is_backbone else {}
    return _at_least({"test_cfg.detection.max_per_img": room} | queries, config)


def _room_for_detections(config: Config, labels: Annotations, start: Weights | None) -> Options:
    return _at_least({"test_cfg.detection.max_per_img": 2 * labels.most_objects()}, config)


def _at_least(wanted: Mapping[str, int], config: Config) -> Options:
    return {key: max(value, attrgetter(key)(config)) for key, value in wanted.items()}


RECIPES = {
    RCNN: Recipe(
        "MaskTrack R-CNN",
        PLUS_CONFIG,
        least_steps=1500,
        always={
            "model.bbox_head.num_classes": None,
            "model.mask_head.num_classes": None,
            "model.num_classes": None,
            "test_cfg.tracker": PLAIN_RESULTS,
        },
        unless_named={"model.geometry": None},  # A short run should not have to relearn it.
        make_room=_room_in_rcnn,
    ),
    QUERY: Recipe(
        "VidEoMT",
        "videomt_small_few_labels",
        least_steps=1200,
        always={"test_cfg.tracker.max_results": None},
        unless_named={},
        make_room=_room_in_queries,
    ),
}


# mmvis knows nothing of a user's network, whose config or weights the command has named.
FOR_PLUGINS = Recipe("your own", "", 1200, {}, {}, _room_for_detections)


def choose_family(labels: Annotations, earlier: Values | None) -> str:
    """Returns the family for a command that names neither a config nor weights.

    `earlier` is the config of the run that the command continues, if there is one.
    """
    if earlier and earlier["model"]["type"] not in RECIPES:
        raise MmvisError(
            f"The run in the work directory has the model {earlier['model']['type']}. To continue "
            "it, repeat its --config or --load_from. For a new one, add --restart."
        )
    if earlier:
        family, reason = earlier["model"]["type"], "the run in its work directory has it"
    else:
        family, reason = _favoured(labels)
    other = next(recipe.config for name, recipe in RECIPES.items() if name != family)
    title = RECIPES[family].title
    log.info("The model is %s, since %s. For the other, add --config %s", title, reason, other)
    return family


def _favoured(labels: Annotations) -> tuple[str, str]:
    """Returns the family that suits the labels, and the reason.

    As docs/models.md shows, queries learn more from few labels, but mix up look-alikes.
    """
    alike = []  # in each labelled frame, the most objects of one class
    for video in labels.videos:
        classes = defaultdict[int, Counter[int]](Counter)
        for track in (track for track in video.tracks if not track.crowd):
            for frame in track.visible_frames.tolist():
                classes[frame][track.category_id] += 1
        alike += [max(counts.values()) for counts in classes.values()]
    if (usual := median_low(alike or [0])) > 1:
        return RCNN, f"a typical frame has {usual} objects of one class, which it keeps apart best"
    return QUERY, "few frames have several objects of one class, and it learns more from few labels"
