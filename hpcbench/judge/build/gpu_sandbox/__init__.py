"""What a sandboxed program needs in order to use a GPU and to compile for it. Start at policy.py.

The GPU's workers, a suite's runners and the ranks of a distributed grade all get theirs from here.
"""
