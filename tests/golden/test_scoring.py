import pytest

from mmvis.evaluation import evaluate
from tests.support import GOLDEN, needs_reference, read_json

CASES = ["plain", "crowds", "polygons", "tied_scores", "over_100", "odd_ids", "mixed"]


@needs_reference
@pytest.mark.parametrize("case", CASES)
def test_the_official_twelve_numbers(case):
    folder = GOLDEN / "eval"
    expected = read_json(folder / "expected.json")
    assert sorted(expected) == sorted(CASES)
    scores = evaluate(folder / f"{case}.gt.json", folder / f"{case}.results.json")
    assert list(scores.summary.values()) == pytest.approx(expected[case], abs=1e-9)
