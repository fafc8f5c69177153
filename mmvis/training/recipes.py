"""Chooses the model that `finetune` trains, and fits each model's recipe to a user's labels."""

import logging
from collections.abc import Callable, Mapping
from operator import attrgetter
from statistics import median_low
from typing import Any, NamedTuple

from mmvis.base.errors import MmvisError
from mmvis.checkpoint.weights import Weights
from mmvis.config import PLUS_CONFIG, SMALL_CONFIG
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
    """Holds how `finetune` trains one model."""

    title: str
    config: str
    least_steps: int
    always: Options  # over any config of the family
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


def _room_in_small(config: RcnnConfig, labels: Annotations, start: Weights | None) -> Options:
    """Returns the R-CNN's limits for whole frames. A crop has few objects, and needs no more."""
    room = _room_in_rcnn(config, labels, start)
    return {key: value for key, value in room.items() if key.startswith("test_cfg.")}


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
        make_room=_room_in_rcnn,
    ),
    QUERY: Recipe(
        "VidEoMT",
        "videomt_small_few_labels",
        least_steps=1200,
        always={"test_cfg.tracker.max_results": None},
        make_room=_room_in_queries,
    ),
}


SMALL = RECIPES[RCNN]._replace(
    title="the small MaskTrack R-CNN",
    config=SMALL_CONFIG,
    least_steps=3000,
    make_room=_room_in_small,
)

# mmvis knows nothing of a user's network, whose config or weights the command has named.
FOR_PLUGINS = Recipe("your own", "", 1200, {}, _room_for_detections)


def recipe_for(family: str, stored: Values | None) -> Recipe:
    """Returns a family's recipe, or the small one if the `stored` config trains on crops."""
    on_crops = stored and stored["data"]["train"].get("crop_side")
    return SMALL if on_crops and family == RCNN else RECIPES.get(family, FOR_PLUGINS)


def choose_recipe(labels: Annotations, earlier: Values | None, has_gpu: bool) -> Recipe:
    """Returns the recipe for a command that names neither a config nor weights.

    `earlier` is the config of the run that the command continues, if there is one.
    """
    if earlier and earlier["model"]["type"] not in RECIPES:
        raise MmvisError(
            f"The run in the work directory has the model {earlier['model']['type']}. To continue "
            "it, repeat its --config or --load_from. For a new one, add --restart."
        )
    favoured, reason = _favoured(labels)
    if earlier:
        recipe = recipe_for(earlier["model"]["type"], earlier)
        reason = "the run in its work directory has it"
    elif has_gpu:
        recipe = favoured
    else:
        recipe, reason = SMALL, "there is no GPU, and the others would take many hours"
    other = next(x.config for x in (favoured, *RECIPES.values()) if x != recipe)
    log.info("The model is %s, since %s. For another, add --config %s", recipe.title, reason, other)
    return recipe


def _favoured(labels: Annotations) -> tuple[Recipe, str]:
    """Returns the recipe that suits the labels on a GPU, and the reason.

    As docs/performance.md shows, queries learn more from few labels, but mix up look-alikes.
    """
    if (usual := median_low(labels.most_alike() or [0])) > 1:
        reason = f"a typical frame has {usual} objects of one class, which it keeps apart best"
        return RECIPES[RCNN], reason
    reason = "few frames have several objects of one class, and it learns more from few labels"
    return RECIPES[QUERY], reason
