"""What the suites of torch tasks share: finding a task's shapes, scaling it, and wrapping its answers."""
