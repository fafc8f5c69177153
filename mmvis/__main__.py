"""Runs the mmvis command, as `python -m mmvis`."""

from mmvis.cli import main

raise SystemExit(main())
