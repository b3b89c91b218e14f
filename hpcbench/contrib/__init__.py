"""Compilers that ship with hpcbench, and are written as extensions are. Nothing else in hpcbench imports them.

entry_points.txt registers them, in the form of any package's entry points. Of the optimizers they use only
`hpcbench.optimizers.compilers.interface`. To add one, give it a folder here and a line in that file.
"""
