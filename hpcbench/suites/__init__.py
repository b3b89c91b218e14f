"""Other people's benchmarks, as kernels.

adding.py and checking.py do `suite add` and `suite check` for any of formats/. The formats build on:

- numerical/ and pytorch/, which make a NumPy or a torch task a native kernel, and native/, which checks one;
- runner_tasks/, for tasks that bring a runner and are graded by it.

runners/ is `runner new` and `runner verify`.
"""
