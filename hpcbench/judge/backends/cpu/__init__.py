"""Checking and timing on a lane's cores. Other devices' examiners build on these parts."""
