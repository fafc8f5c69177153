"""Training: the step, its schedule, the loop around it, and the work directory that it fills."""
