"""Timing kernels' fixed implementations across frameworks, on one GPU."""
