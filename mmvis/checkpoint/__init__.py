"""Finds, reads and writes checkpoints, both mmvis's and those of other projects."""
