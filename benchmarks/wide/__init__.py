"""Times each command and public function at a usual size, and at ten times that."""
