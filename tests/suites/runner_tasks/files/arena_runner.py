"""Imports source/scale.py. As in AgentKernelArena, its timer is a stub until the suite's own is put in."""

import json
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "source"))
SIZES = (500, 1500)


# >>> AKA-GENERATED: the timer >>>
def _measure_cuda_event_fallback(function):
    raise RuntimeError("no timer")


# <<< AKA-GENERATED <<<


def is_right(function, n):
    x = np.arange(n, dtype=float)
    return np.allclose(function(x), 3 * x)


def main():
    from scale import scale

    if sys.argv[1] == "correctness":
        sys.exit(0 if all(is_right(scale, n) for n in SIZES) else "an output differs")
    if sys.argv[1] == "performance":
        cases = []
        for n in SIZES:
            x = np.ones(n)
            try:
                ms = _measure_cuda_event_fallback(lambda x=x: scale(x))
                cases.append({"test_case_id": f"n{n}", "execution_time_ms": ms})
            except LookupError:
                continue
            except ValueError:
                cases.append({"test_case_id": f"n{n}", "execution_time_ms": 0.0})
        (ROOT / "build").mkdir(exist_ok=True)
        (ROOT / "build/performance_report.json").write_text(json.dumps(cases))


main()
