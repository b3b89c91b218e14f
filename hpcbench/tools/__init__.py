"""Programs that are built on the judge and the analysis, and need no run.

- sweep/ is `hpcbench sweep`: it times kernels' fixed implementations across frameworks.
- peaks.py is `hpcbench peaks`: it gives the limits of a GPU, which a sweep's roofline is drawn against.
- scaling.py is `hpcbench scaling`: it times one source over rank counts.
- runner_generator/ is `hpcbench runner new` and `hpcbench runner verify`.
"""
