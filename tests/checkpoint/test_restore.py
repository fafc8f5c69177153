"""A checkpoint is run as it was trained, or not at all."""

import msgspec
import pytest

from mmvis import load_config, load_model
from mmvis.base.errors import MmvisError
from mmvis.checkpoint import native
from mmvis.checkpoint.building import fresh_model
from mmvis.checkpoint.containers import write_container
from mmvis.checkpoint.restore import restore_model
from mmvis.checkpoint.weights import read_weights
from mmvis.config import PLUS_CONFIG
from mmvis.training.finetune_config import fit_config
from tests.support import TINY, TINY_QUERIES


def saved(path, config, classes=("a",)):
    model = fresh_model(config, classes, None)
    meta = native.Meta(
        classes, model.geometry, msgspec.to_builtins(config), native.Progress(), [], 1
    )
    write_container(path, native.pack(meta, model.state_dict()))
    return read_weights(path)


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        (TINY, "model.bbox_roi_extractor.finest_scale", 28),
        (TINY, "model.mask_roi_extractor.roi_layer.out_size", 28),
        (TINY_QUERIES, "model.query_blocks", 1),
    ],
)
def test_a_setting_that_no_tensor_shows_must_be_repeated(tmp_path, name, key, value):
    weights = saved(tmp_path / "a.pth", load_config(name, {key: value}))
    with pytest.raises(MmvisError, match=f"{key}: was {value}"):
        restore_model(load_config(name), weights, "a")


@pytest.mark.parametrize("geometry", [None, "mmtracking"])
def test_fine_tuning_by_the_plus_recipe_has_only_a_geometry_that_is_asked_for(shapes, geometry):
    options = {"model.geometry": geometry} if geometry else {}
    assert fit_config(shapes, PLUS_CONFIG, options, None).model.geometry == geometry


def test_the_published_protocol_scores_every_query_and_footage_does_not(tmp_path):
    small = {"model": {"backbone": {"width": 64, "depth": 3, "grid": 4}}}
    config = load_config("videomt_small_youtubevis2019", small)
    weights = saved(tmp_path / "a.pth", config)
    assert restore_model(config, weights, "a").selection.max_per_img == 200
    assert load_model(weights.path, device="cpu").predictor.least_room == 20
