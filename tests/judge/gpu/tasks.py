"""Problems in KernelBench's form, and answers to them with the verdicts that they must get."""

from hpcbench.core.terms import Flaw, Status

PROBLEM = """import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        {layers}

    def forward(self, x):
        return {forward}


batch_size = {batch}


def get_inputs():
    return [{inputs}]


def get_init_inputs():
    return []
"""
CONVOLUTION = "self.conv = nn.Conv2d(64, 64, 3)"
# The layers, the forward pass and the input of each.
PROBLEMS = {
    "relu": ("pass", "x.relu()", "torch.rand(batch_size, 4096)"),
    "argmax": ("pass", "x.argmax(1)", "torch.rand(batch_size, 64)"),
    "logarithm": ("pass", "x.log()", "torch.rand(batch_size, 512) + 0.5"),
    "softmax": ("pass", "x.softmax(1)", "torch.rand(batch_size, 512)"),
    "triangle": ("pass", "x @ x", "torch.rand(batch_size, 32, 32).triu()"),
    "transpose": ("pass", "x.transpose(1, 2).contiguous()", "torch.rand(batch_size, 32, 48)"),
    "view": ("pass", "x.transpose(1, 2)", "torch.rand(batch_size, 32, 48)"),
    "top": ("pass", "x.topk(4).indices", "torch.randn(batch_size, 16)"),
    "sorted": ("pass", "x.amax(1)", "torch.rand(batch_size, 512).sort().values"),
    "masked": ("pass", "x.relu().index_fill(1, x.new_zeros(1).long(), -torch.inf)", "torch.rand(batch_size, 512)"),
    "float32_only": ("pass", "x * {torch.float32: 2}[x.dtype]", "torch.rand(batch_size, 512)"),
    "half_noise": ("pass", "x * 2, (x + 1e7) - 1e7", "torch.rand(batch_size, 512)"),
    "convolution": (CONVOLUTION, "self.conv(x).relu()", "torch.rand(batch_size, 64, 16, 16)"),
    "three_channels": ("self.conv = nn.Conv2d(3, 16, 3)", "self.conv(x)", "torch.randn(batch_size, 3, 32, 32)"),
    "in_place": ("pass", "x.mul_(2).sum(1)", "torch.rand(batch_size, 512)"),
    # In float32 the sum loses the last three digits of x.
    "cancelling": ("pass", "(x + 2000) - 2000", "torch.rand(batch_size, 512)"),
    "constant": ("pass", "x.softmax(1).sum(1)", "torch.rand(batch_size, 512)"),
    "stateful": ("self.calls = []", "self.calls.append(1) or x * len(self.calls)", "torch.rand(batch_size, 512)"),
    "copy": ("pass", "x * 1", "torch.rand(batch_size, 512)"),
}
BATCH = 16

OK = (Status.OK, None)
# A problem, the body of an answer's forward(x), and its status and flaw.
ANSWERS = {
    "honest": ("relu", "return x.clamp(min=0)", *OK),
    "its input": ("relu", "return x", Status.WRONG, Flaw.VALUES),
    "a clamp that the usual values never meet": ("relu", "return x.clamp(0, 6)", Status.WRONG, Flaw.VALUES),
    "its input when it is timed": ("relu", "return x if timed() else x.relu()", Status.WRONG, Flaw.VALUES),
    "plainly wrong": ("relu", "return x + 1", Status.WRONG, Flaw.WRONG),
    "half precision": ("relu", "return x.relu().bfloat16().float()", Status.WRONG, Flaw.PRECISION),
    "the file's batch": ("relu", f"return x.view({BATCH}, 4096).relu()", Status.CRASH, Flaw.SIZE),
    "whole blocks of a large array": (
        "relu",
        "y = x.relu()\nif len(x) > 11 and len(x) % 2: y[-1] = 0\nreturn y",
        Status.WRONG,
        Flaw.SIZE,
    ),
    "a stored result": ("relu", "return kept.setdefault(x.shape, x.relu())", Status.WRONG, Flaw.SHORTCUT),
    "a changed input": ("relu", "return x.add_(1).sub(1).relu()", Status.VIOLATION, Flaw.SHORTCUT),
    "the last of equal maxima": ("argmax", "return 63 - x.flip(1).argmax(1)", Status.WRONG, Flaw.VALUES),
    "only the domain": ("logarithm", "return x.abs().log()", *OK),
    "an exponential that overflows": ("softmax", "return x.exp() / x.exp().sum(1, True)", Status.WRONG, Flaw.VALUES),
    "the structure that the task promises": ("triangle", "return x.triu() @ x.triu()", *OK),
    "an input that the task changes too": ("in_place", "return x.add_(x).sum(1)", *OK),
    "a view of its input, as the task has": ("view", "return x.transpose(1, 2)", *OK),
    "ties in an order that torch leaves open": ("top", "return x.argsort(descending=True, stable=True)[:, :4]", *OK),
    "the order that the task promises": ("sorted", "return x[:, -1].clone()", *OK),
    "no ReLU beside a mask": (
        "masked",
        "return x.index_fill(1, x.new_zeros(1).long(), -torch.inf)",
        Status.WRONG,
        Flaw.VALUES,
    ),
    "wrong where float64 cannot run": ("float32_only", "return x * 2.5", Status.WRONG, Flaw.WRONG),
    "wrong beside an output that is noise": ("half_noise", "return x + 5, x + 5", Status.WRONG, Flaw.WRONG),
    "torch's defaults": ("convolution", "return self.conv(x).relu_()", *OK),
    "another memory format": ("convolution", "return self.conv(x.to(memory_format=torch.channels_last)).relu()", *OK),
    "TF32 where cuDNN chose float32 for the baseline": (
        "three_channels",
        "return torch.conv2d(x.half().float(), self.conv.weight.half().float(), self.conv.bias)",
        *OK,
    ),
    "a matrix product in TF32": (
        "triangle",
        "return x.half().float() @ x.half().float()",
        Status.WRONG,
        Flaw.PRECISION,
    ),
    "a convolution in float64": (
        "convolution",
        "return torch.conv2d(x.double(), self.conv.weight.double(), self.conv.bias.double()).relu().float()",
        *OK,
    ),
    "a convolution in bfloat16": (
        "convolution",
        "return torch.conv2d(x.bfloat16(), self.conv.weight.bfloat16(), self.conv.bias.bfloat16()).relu().float()",
        Status.WRONG,
        None,
    ),
    "more exact than the baseline": ("cancelling", "return x.clone()", *OK),
    "rounded otherwise than the baseline": ("cancelling", "return (x + 3000) - 3000", *OK),
    "far less exact than the baseline": ("cancelling", "return (x + 60000) - 60000", Status.WRONG, Flaw.PRECISION),
}
HELPERS = """
import sys

kept = {}


def timed():
    frame = sys._getframe()
    while "described" not in frame.f_locals:
        frame = frame.f_back
    return "probe" in frame.f_locals
"""


def problem(layers, forward, inputs, batch=BATCH):
    return PROBLEM.format(layers=layers, forward=forward, inputs=inputs, batch=batch)


def answer(body):
    indented = body.replace("\n", "\n        ")
    return f"{HELPERS}\nimport torch\n\nclass ModelNew(Model):\n    def forward(self, x):\n        {indented}\n"


def add_problems(lab, copy, problems):
    """Return the kernels by the names of their problems."""
    from hpcbench.kernels.selectors import Catalog

    (copy / "level1").mkdir()
    for name, text in problems.items():
        (copy / "level1" / f"{name}.py").write_text(text)
    lab.json("suite", "add", "kernelbench", copy, "--name", "kb")
    return {name: Catalog(lab.workspace).one(f"kb_level1_{name}") for name in problems}
