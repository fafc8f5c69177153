"""Overlays and plots. Nothing here needs torch."""
