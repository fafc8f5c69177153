"""Runs several processes as one job, with ranks, collectives, signals and a time limit."""
