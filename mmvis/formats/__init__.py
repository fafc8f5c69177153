"""Reads and writes the files of labels and tracks, with one module for each format."""
