"""Checks that are run before a study, so that no node-hours are spent on grades that mean nothing.

machine.py asks whether this machine can grade at all, and gpu_checkup.py whether its GPUs time truly. admission.py asks
whether a kernel can tell a right answer from a shortcut, with distributed_baselines.py for a kernel that has ranks.
calibrate.py measures how often noise passes for a speedup.
"""
