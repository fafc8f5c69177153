"""Finds footage, and decodes and writes its frames. Nothing here knows of labels."""
