"""What a process has to agree on with the world around it."""
