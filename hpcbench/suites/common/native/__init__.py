"""`suite check` for any kernel that was adapted to a native one. Start with trial.py, which checks one kernel.

A kernel's solution is reference.py on a CPU and reference_torch.py on a GPU. Both wrap the suite's code, and so neither
can vouch for the wrapping. own.py in the kernel's folder does: its `case(**sizes)` calls the suite's code in the
suite's own way, and returns two dicts of arrays by arg name, the inputs and the outputs. It can read the kernel's
folder.
"""
