"""KernelBench's own evaluation of the softmax that tests.perf.gpu grades, with its clone's src/ on PYTHONPATH."""

import os
import subprocess
import sys
import tempfile
import time
from statistics import median

from tests.judge.gpu.support import implementation
from tests.perf.report import seconds

PROCESSES = 3
PROBLEM = """
import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return torch.softmax(x, 1)
def get_inputs():
    return [torch.rand(8192, 8192)]
def get_init_inputs():
    return []
"""
ANSWER = """
import torch
class ModelNew(torch.nn.Module):
    def forward(self, x):
        softmax(x, y := torch.empty_like(x))
        return y
"""


def evaluate():
    """With the numbers of trials that its scripts use."""
    from kernelbench.eval import eval_kernel_against_ref

    start, answer = time.perf_counter(), implementation("softmax").source + ANSWER
    result = eval_kernel_against_ref(
        PROBLEM, answer, num_correct_trials=5, num_perf_trials=100, measure_performance=True, backend="triton"
    )
    assert result.correctness, result
    print(f"{time.perf_counter() - start:.1f} s after its imports")


def in_a_new_process():
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "tests.perf.gpu_peer", "once"]
        subprocess.run(command, env=os.environ | {"TRITON_CACHE_DIR": cache}, check=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        evaluate()
    else:
        print(f"KernelBench's evaluation: {median(seconds(in_a_new_process) for _ in range(PROCESSES)):.1f} s")
