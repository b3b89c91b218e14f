"""Adapting a torch program to a native kernel: what KernelBench and TileBench share.

A format describes a task as a TaskCode. probing.py calls that in the sandbox, with no data, to see its shapes.
scaling.py halves its sizes until it fits. wrapping.py turns the probes into a kernel: start there.

The templates' `_hpcbench_*` names stay as they are, since suites that users have added hold them.
"""
