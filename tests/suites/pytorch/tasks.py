"""Small tasks in KernelBench's and TileBench's formats, written here."""

PROBLEM = '''import torch
import torch.nn as nn


class Model(nn.Module):
    """Two layers."""

    def __init__(self, width):
        super().__init__()
        self.first, self.second = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, x):
        return {forward}


batch_size = 16
width = {width}


def get_inputs():
    return [{inputs}]


def get_init_inputs():
    return [width]
'''


def problem(forward="self.second(self.first(x).tanh())", inputs="torch.rand(batch_size, width)", width=24):
    return PROBLEM.format(forward=forward, inputs=inputs, width=width)


MASKED = """import torch


class Model(torch.nn.Module):
    def forward(self, x, mask, factor):
        return (x.mul_(factor) * mask).sum()


rows, columns = 12, 20


def get_inputs():
    return [torch.randn(rows, columns), torch.rand(rows, columns) > 0.2, 1.5]


def get_init_inputs():
    return []
"""

PROBLEMS = {
    "level1/1_Layers": problem(),
    "level1/2_Masked": MASKED,
    "level1/5_Relu": problem("x.relu()"),
    "level1/6_Cancels": problem("(x + 8192) - 8192"),
    "level2/1_Counted": problem(inputs="torch.arange(batch_size * width).view(batch_size, width) / 100"),
    "level2/2_Noisy": problem("nn.functional.dropout(x, 0.5)"),
    "level2/3_Broken": problem("x +"),
    "level2/4_Lacking": "\nimport no_such_package\n" + problem(),
    "level2/5_Raises": problem("x.no_such_method()"),
    "level2/6_Exits": "import os\nos._exit(0)\n",
    "level3/1_Wide": problem("nn.functional.normalize(self.first(x))", width="1024 * 64"),
    "level4/1_Downloaded": "raise SystemExit",
}

TENSORS = """import torch

from tilebench.data.grids import expand


def halves(n, dtype, device="cuda"):
    return torch.randn(2 * n, dtype=dtype, device=device), torch.randperm(n, device=device), n, 0.5


def get_generator(name):
    return {"halves": halves, "2_powers": halves}[name]


def expand_cases(name, config):
    return expand(config["case_grid"])
"""
GRIDS = """def expand(grid):
    sizes = eval(grid["n"]["expr"]) if isinstance(grid["n"], dict) else grid["n"]
    return [{"n": n, "dtype": dtype} for n in sizes for dtype in grid["dtype"]]
"""
RUN = "def run(x, order, n, factor):\n    return x[:n][order] * factor, x[n:] * factor\n"
TRITON = """import torch
import triton
import triton.language as tl


@triton.jit
def halves(x, order, first, second, n, factor, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = at < n
    tl.store(first + at, tl.load(x + tl.load(order + at, mask), mask) * factor, mask)
    tl.store(second + at, tl.load(x + n + at, mask) * factor, mask)


def run(x, order, n, factor, block_size):
    first, second = x.new_empty(n), x.new_empty(n)
    halves[(triton.cdiv(n, block_size),)](x, order, first, second, n, factor, BLOCK=block_size)
    return first, second
"""
OPERATORS = "tilebench/benchmarks/operators"
TILES = {
    "tilebench/data/tensors.py": TENSORS,
    "tilebench/data/grids.py": GRIDS,
    "tilebench/problems/halves_current.md": "Scale both halves, and permute the first.",
    f"{OPERATORS}/halves/config.yaml": (
        'case_grid:\n  n: {expr: "[64 * i for i in range(1, 10)]"}\n  dtype: [fp32, bf16, fp4]\n'
    ),
    f"{OPERATORS}/halves/impl_torch.py": RUN,
    f"{OPERATORS}/halves/impl_triton.py": TRITON,
    f"{OPERATORS}/2_powers/config.yaml": "verify: {rtol: 1e-4}\ncase_grid: {n: [64, 128, 256, 1048576], dtype: [fp32]}",
    f"{OPERATORS}/2_powers/impl_torch.py": RUN,
    f"{OPERATORS}/broken/config.yaml": "case_grid:\n  n: [1\n  dtype: [fp32]\n",
    f"{OPERATORS}/unwritten/config.yaml": "case_grid: {n: [8], dtype: [fp32]}",
}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root
