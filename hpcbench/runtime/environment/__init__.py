"""The environment in which a role or a model server runs: modules, variables, GPUs and a container.

Start with `wrap` in wrapping.py, which turns a command into one that runs there.
"""
