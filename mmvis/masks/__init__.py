"""Holds masks as run lengths, and measures their areas and overlaps without bitmaps."""
