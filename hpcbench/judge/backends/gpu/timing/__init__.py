"""Timing one call on a GPU. Start at clock.py; spans.py turns its readings into the time that is charged."""
