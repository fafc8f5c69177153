"""Defines the networks, and the interface through which the rest of mmvis uses them."""
