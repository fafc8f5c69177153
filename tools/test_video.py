"""The same as `mmvis test`."""

import sys

from mmvis.cli import main

sys.exit(main(["test", *sys.argv[1:]]))
