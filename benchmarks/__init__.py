"""Measurements of speed, memory and learning. docs/performance.md has the commands and figures."""
