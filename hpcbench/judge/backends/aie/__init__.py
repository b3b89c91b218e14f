"""The back end for the language aie: NPUEval's kernels for AMD's AI Engines, checked on the host and never timed.

backend.py    one grade. Start reading here
row.py        one task of NPUEval's data set
building.py   compiling a source for the host, and for an NPU where its compiler is installed
"""
