"""Implements VidEoMT (arXiv 2602.17807): a plain ViT whose queries pass from frame to frame.

Each query finds one object and stays with it. As in the R-CNN, every shape is fixed and nothing
waits for the host.

Shape letters, throughout this package:
    B clips         T frames        Q queries       G ground-truth objects (a capacity)
    D the width     K classes       P points        h, w the canvas at stride 4

Labels count from 0; the classifier's last column, K, is the background.
"""
