"""Reads and writes COCO."""
