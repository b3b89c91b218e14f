"""The `tvm` compiler: reference.py as tensor expressions, compiled by TVM for this CPU, in one C file.

compiler.py registers it. The other modules import TVM, and so run only in the process that lowers a kernel. Start
with lower.py.
"""
