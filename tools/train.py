"""The same as `mmvis train`."""

import sys

from mmvis.cli import main

sys.exit(main(["train", *sys.argv[1:]]))
