"""What a setup needs on offline nodes, and which of it `hpcbench prepare` has yet to fetch."""

from collections.abc import Iterator
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.paths import Workspace, default_workspace
from hpcbench.core.setup import Setup
from hpcbench.core.terms import Engine, Role
from hpcbench.runtime.environment.cache import (
    find_vocabulary,
    find_weights,
    harness_environment,
    image_path,
    is_reference,
)

INSTALLED_PINS = "requirements.txt"  # the last file that is written to a harness's environment


def find_requirements(workspace: Workspace, harness: str) -> Path | None:
    """Return a harness's pins: the workspace's, else the shipped ones. A harness that is part of hpcbench has none."""
    shipped = Workspace(default_workspace(), workspace.home)
    for file in (workspace.requirements(harness), shipped.requirements(harness)):
        if file.exists():
            return file
    return None


def is_installed(environment: Path) -> bool:
    """Whether a harness's environment is complete."""
    return (environment / INSTALLED_PINS).exists()


def has_weights(setup: Setup) -> bool:
    """Whether the setup's jobs load a model's weights."""
    return setup.conditions.engine not in (None, Engine.ENDPOINT, Engine.SCRIPTED)


def images_of(setup: Setup) -> list[str]:
    """Return the container images that the setup's jobs start."""
    has_server = setup.conditions.engine not in (None, Engine.ENDPOINT)
    roles = [role for role in Role if has_server or role is not Role.INFERENCE]
    images = [setup.conditions.environment(role).image for role in roles]
    return [image for image in images if image]


def missing_downloads(setup: Setup) -> Iterator[str]:
    """Name each thing that the setup needs and that is not there."""
    cache = setup.operations.cache
    environment = harness_environment(setup)
    if environment and not is_installed(environment):
        yield f"the harness {setup.harness} is not installed in {cache}. Run: hpcbench prepare"
    if has_weights(setup):
        try:
            find_vocabulary(setup, find_weights(setup))
        except UserError as error:
            yield str(error)
    for image in images_of(setup):
        path = image_path(image, setup.operations)
        if path.exists():
            continue
        if is_reference(image):
            yield f"the image {image} is not in {cache}. Run: hpcbench prepare"
        else:
            yield f"there is no image at {path}."
