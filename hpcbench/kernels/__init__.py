"""Kernels: the tasks that optimizers are given. Each is a folder with a manifest.yaml and a reference.py.

Start with manifest.py, which has Kernel and all that a manifest may say. loading.py reads a folder, and selectors.py
finds folders by id, track or tag. sizes.py chooses the sizes that a kernel is tested at, and reference.py draws its
inputs and computes the right answers. Nothing here builds or times a source.
"""
