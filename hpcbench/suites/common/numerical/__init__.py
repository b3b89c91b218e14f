"""Adapting a NumPy function and its initialiser to a native kernel: what NPBench and HPCAgent-Bench share."""
