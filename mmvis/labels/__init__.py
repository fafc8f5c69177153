"""Loads, checks, splits and converts data sets. Nothing here needs torch."""
