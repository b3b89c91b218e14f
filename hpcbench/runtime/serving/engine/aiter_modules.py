"""Links the modules that an image's AITER has prebuilt into AITER_JIT_DIR. It runs in the engine's own Python.

With that variable set, AITER looks nowhere else, and would spend many minutes on building them again.
"""

import os
from importlib.util import find_spec
from pathlib import Path


def link_modules(target: Path) -> None:
    spec = find_spec("aiter")  # importing it would take seconds, and open the GPUs
    if spec is None:
        return
    for folder in spec.submodule_search_locations or ():
        target.mkdir(parents=True, exist_ok=True)
        for module in Path(folder, "jit").glob("*.so"):
            if not os.path.lexists(target / module.name):
                (target / module.name).symlink_to(module)


if __name__ == "__main__":
    link_modules(Path(os.environ["AITER_JIT_DIR"]))
