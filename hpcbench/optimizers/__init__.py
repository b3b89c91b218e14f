"""Optimizers, and the loop that gives them episodes."""
