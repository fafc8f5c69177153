"""Provides what every other package needs: errors, limits, files, names and logs."""
