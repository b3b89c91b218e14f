"""Figures that are no part of a grade: a call's profile (start at profile.py), and the GPU's peaks."""
