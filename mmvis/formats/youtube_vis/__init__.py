"""Reads and writes YouTube-VIS annotation files."""
