"""Shows how to extend mmvis from outside. docs/extending.md explains these examples."""
