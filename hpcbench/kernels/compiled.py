"""A torch reference under torch.compile. The baseline and the compiler of that name are both this source."""

from pathlib import Path
from string import Template


def under_torch_compile(reference: str, kernel: str) -> str:
    """Return the text of a reference_torch.py, followed by a wrapper that compiles the kernel's function."""
    wrapper = Template(Path(__file__).with_name("compiled.py.template").read_text())
    return f"{reference}\n\n{wrapper.substitute(kernel=kernel)}"
