"""Grading through a suite's own runner, and checking from outside what the runner says."""
