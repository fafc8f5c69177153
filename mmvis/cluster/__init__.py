"""Writes and queues jobs for batch schedulers, and checks that a node can train."""
