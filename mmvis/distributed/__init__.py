"""Several processes as one run: ranks, collectives, signals and the time limit."""
