"""Timing kernels' fixed implementations across frameworks, on one GPU.

Start with running.py. It takes the cases of grid.py, and has measure.py time them or profiles.py profile them.
frameworks.py finds each framework's source. results/ stores the rows and shows them, and needs no GPU.
"""
