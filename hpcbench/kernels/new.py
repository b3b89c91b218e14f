"""A new kernel's folder, from the templates."""

from pathlib import Path
from string import Template

from hpcbench.core.errors import UserError
from hpcbench.core.files import shown
from hpcbench.core.paths import Workspace
from hpcbench.core.terms import Track
from hpcbench.kernels.manifest import check_identifier
from hpcbench.kernels.selectors import Catalog

TAKEN = ("all", *Track, "scale", "x", "y", "N", "inputs")  # selectors, and names in the templates


def create_kernel(workspace: Workspace, kernel: str, track: Track) -> Path:
    """Write a new kernel, and return its folder. It passes `kernels check` as it is, for the user to edit."""
    try:
        check_identifier(kernel)
    except ValueError as error:
        raise UserError(f"{error}.") from None
    folder = Catalog(workspace).folders.get(kernel) or workspace.benchmarks[-1] / track / kernel
    if folder.exists():
        raise UserError(f"{shown(folder)} exists already. Choose another name.")
    if kernel in TAKEN:
        raise UserError(f'"{kernel}" has another meaning here. Choose another name.')
    try:
        folder.mkdir(parents=True)
        for template in Path(__file__).with_name("templates").glob("*.template"):
            (folder / template.stem).write_text(Template(template.read_text()).substitute(kernel=kernel))
    except OSError as error:
        raise UserError(f"cannot write {shown(folder)}: {error.strerror}. Name another --workspace.") from None
    return folder
