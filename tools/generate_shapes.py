"""Write the generated videos that configs/masktrack_tiny_shapes.py trains on."""

import argparse
from pathlib import Path

from mmvis.data.shapes import generate

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path, nargs="?", default=Path("data/shapes"))
generate(parser.parse_args().out)
