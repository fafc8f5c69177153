"""Defines the backbones, which turn images into feature maps."""
