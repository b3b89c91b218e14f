"""Optimizers, which try to solve kernels, and the episodes in which they do.

Start with `run_episode` in episodes.py. It builds a Task, and hands it to the setup's optimizer:

    harnesses/  a model with tools: hpcbench's own loop, or someone else's program
    compilers/  no model. contrib/ adds more.
    imports/    answers that were written elsewhere

registry.py finds one by name. Below them are:

    gateway/    the one port that a sandboxed harness or shell can reach, for the model and the judge's tools
    meter/      counts, limits and records each request to the model, and decides whose fault a failure is
    task/       what an optimizer is given: the judge, a budget, a workspace and tools
"""
