"""What the formats share. interface.py says what a format provides.

A format's tasks are of one of three kinds:

- numerical/ turns a NumPy function into a native kernel, and pytorch/ does the same for a torch program. native/ checks
  the kernels of both.
- runner_tasks/ is for tasks that bring a runner, and are graded by it.

A suite's own code runs only in a guest, which is a Python process in the sandbox (guests.py).
"""
