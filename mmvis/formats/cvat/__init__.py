"""Reads and writes CVAT's XML."""
