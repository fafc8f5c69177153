"""Implements MaskTrack R-CNN (Yang, Fan and Xu, "Video Instance Segmentation", ICCV 2019).

Every shape is fixed by the config and the canvas, and nothing waits for the host, so a step can be
a CUDA graph. Lists of varying length are padded and come with a mask.

Shape letters, throughout this package:
    B images        C channels      K classes       G ground-truth objects (a capacity)
    A anchors       R RoIs          P positive RoIs D detections

Boxes are continuous (x1, y1, x2, y2), and sizes (width, height). Labels count from 0; the
classifier's last column, K, is the background. Deltas are (dx, dy, dw, dh) against a prior box.
"""
