"""Labels the animals before a fixed camera, as what differs from the background."""
