"""Decides which frames `mmvis split` holds out, and writes the two files."""
