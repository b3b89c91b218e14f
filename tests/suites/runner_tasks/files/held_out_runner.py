"""Loads kernel.c into its own process. As in the held-out set, a timing that fails prints 0 ms and exits 0."""

import ctypes
import subprocess
import sys
import time

CASES = {"small": 2000, "large": 6000}


def call(n):
    x, y = (ctypes.c_double * n)(*range(n)), (ctypes.c_double * n)()
    function = ctypes.CDLL("./kernel.so").scale
    start = time.perf_counter()
    function(x, y, ctypes.c_long(n))
    return y, time.perf_counter() - start


if sys.argv[1] == "compile":
    sys.exit(subprocess.call(["gcc", "-O1", "-shared", "-fPIC", "kernel.c", "-o", "kernel.so"]))
for name, n in CASES.items():
    if sys.argv[1] == "correctness":
        assert list(call(n)[0]) == [3 * i for i in range(n)], f"{name} differs"
        print("Correctness: PASS")
    else:
        print(f"Perf: {min(call(n)[1] for _ in range(3)) * 1000:.6f} ms ({name})")
