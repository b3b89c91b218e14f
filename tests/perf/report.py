"""Timing, and printing a figure beside its target."""

import time

missed = []


def seconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def show(what, value, target, note="", *, at_least=False):
    met = value >= target if at_least else value <= target
    missed.extend([what] * (not met))
    print(f"{what:<58} {value:8.2f}  target {target:<5g} {'ok' if met else 'MISSED':<7}{note}", flush=True)
