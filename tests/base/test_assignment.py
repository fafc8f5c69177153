import subprocess
import sys

PROGRAM = """
import sys
from mmvis.base.assignment import best_pairs

print(best_pairs([[1, 5, 0], [2, 9, 7]])[1].tolist(), "scipy.optimize" in sys.modules)
from scipy.optimize import linear_sum_assignment

print(linear_sum_assignment([[1, 5, 0], [2, 9, 7]], maximize=True)[1].tolist())
"""


def test_pairs_are_found_without_importing_all_of_scipys_optimizers():
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True)
    assert printed.splitlines() == ["[1, 2] False", "[1, 2]"]
