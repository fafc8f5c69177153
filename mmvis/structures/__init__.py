"""Holds detections and tracks in memory: those of one frame, and those of one video."""
