"""Batch systems: sites, job scripts, submission, and checking a node."""
