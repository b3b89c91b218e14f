"""Adapting a NumPy function and its initialiser to a native kernel: what NPBench and HPCAgent-Bench share.

A format reads its files into a NumpyTask (task.py). The files do not say enough, so the task is also called at small
sizes in the sandbox (probing.py). Start with drafting.py, which takes these steps:

1. sizing.py learns which sizes may vary, and shapes.py finds an expression for each axis.
2. presets.py fits the presets into the memory that the user allows.
3. arguments.py turns the function's arguments and results into a kernel's args.
4. seeding.py finds a way to make the inputs change with the seed.
5. convention.py keeps the suite's own C signature, and sources.py joins its modules into reference.py.
"""
