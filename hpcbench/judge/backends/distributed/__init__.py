"""Grading a source that runs as several ranks, on one node or more."""
