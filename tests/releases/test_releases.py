"""What each release offered is still there, what was stored with it opens, and its results hold.

The tolerances are for another CPU's rounding.
"""

import pytest
import torch

from tests.releases import outcomes
from tests.releases.record import RELEASES, interface

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
for_each_recipe = pytest.mark.parametrize("recipe", outcomes.RECIPES)


def assert_same_curve(ours, theirs):
    assert len(ours) == len(theirs)
    for step, expected in zip(ours, theirs, strict=True):
        assert step.keys() == expected.keys()
        for name, value in expected.items():
            assert step[name] == (pytest.approx(value, rel=1e-3) if type(value) is float else value)


def test_no_name_flag_or_key_has_gone(release):
    assert not set((release / "interface.txt").read_text().splitlines()) - set(interface())


def test_its_run_continues_on_its_data(stored, mmvis):
    assert_same_curve(outcomes.continued_curve(), stored["continued"])
    assert torch.load("run/latest.pth", weights_only=True)["optimizer"]["step"] == 4
    assert mmvis("test", "config.json", "run/epoch_1.pth")[0] == 0


@for_each_recipe
def test_a_seed_gives_its_loss_curve(stored, shapes, recipe):
    assert_same_curve(outcomes.loss_curve(recipe, shapes), stored[f"{recipe} curve"])


@for_each_recipe
def test_its_weights_give_its_results(stored, shapes, recipe):
    found = outcomes.results(recipe, shapes)
    for track, expected in zip(found, stored[f"{recipe} results"], strict=True):
        assert track.pop("areas") == pytest.approx(expected.pop("areas"), abs=2)
        assert track == pytest.approx(expected, abs=1e-4)


def test_its_weights_give_its_table(stored):
    outcomes.assert_same_table(outcomes.table(), stored["table"])


def test_its_kept_detections_spare_the_network(stored, monkeypatch):
    monkeypatch.delattr("mmvis.pipelines.test.Predictor")
    assert outcomes.retrack()
