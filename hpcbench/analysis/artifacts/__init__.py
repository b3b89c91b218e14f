"""Packing runs for publication, and restoring them."""
