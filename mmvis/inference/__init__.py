"""Turns frames into detections and tracks: the predictor, and the streams that use it."""
