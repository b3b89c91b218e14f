"""Grading on a GPU, and what can be checked without one."""
