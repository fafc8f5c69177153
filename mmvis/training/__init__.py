"""Trains models: the step, its schedule, the loop around it, and the work directory."""
