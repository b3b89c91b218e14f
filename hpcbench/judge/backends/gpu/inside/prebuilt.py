"""torch's `load_inline` and `load`, changed to keep what they build and to use what was built ahead of the grade.

A request's outcome lies in BUILT/<digest of the request>/<digest of its name>/: a library, or the compiler's ERROR.
"""

import copy
import functools
import hashlib
import importlib.machinery
import inspect
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hpcbench.judge.backends.gpu.inside.nvcc_flags import for_hipcc

MODULE = "torch.utils.cpp_extension"
BUILT = ".extensions"  # in a worker's folder
ERROR = "error.txt"
COMPILING = ".compiling"  # this file is in a worker's folder while a compiler runs
# ninja.sh reads these two variables.
AHEAD = "HPCBENCH_AHEAD"
LIGHT_HEADERS = "HPCBENCH_LIGHT_HEADERS"
# These parameters may hold a process id or a temporary folder, and so differ between two runs of one source.
INCIDENTAL = ("name", "build_directory", "extra_include_paths", "verbose", "keep_intermediates")
FIRST_INCLUDES = re.compile(r"(\s|//[^\n]*\n|#include *<[^>\n]*>)*#include *<torch/extension\.h>")
NEEDS_ALL_HEADERS = re.compile(r"#\s*if|PYBIND|pybind|py::|torch::(nn|autograd|cuda|fft|jit|linalg|special)\b")


class ExtensionBuildError(RuntimeError):
    """The compiler or the linker refused an extension. torch raises a RuntimeError for that."""


class Loader:
    """Takes the place of `load_inline` or `load`, and builds an extension only if BUILT does not have it."""

    def __init__(self, module: Any, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._module = module
        self._function = function
        self._signature = inspect.signature(function)
        self._home = Path(os.environ["HOME"])

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        request = dict(self._signature.bind(*arguments, **options).arguments)
        folder = request.get("build_directory")
        if folder and not Path(folder).is_dir():
            return self._function(**request)  # torch has its own error for that
        entry = self._home / BUILT / self._digest(request) / _digest(request["name"])
        if not entry.exists() and AHEAD not in os.environ:
            entry = next(entry.parent.glob("*"), entry)  # the same extension under another name
        if not entry.exists():
            self._build(request, entry)
        if (entry / ERROR).exists():
            raise ExtensionBuildError((entry / ERROR).read_text())
        name = next(entry.glob("*.so")).stem
        return self._module._import_module_from_library(name, str(entry), request.get("is_python_module", True))

    def _digest(self, request: dict[str, Any]) -> str:
        """Return a digest of all in a request that decides what is built."""
        facts = {key: value for key, value in request.items() if key not in INCIDENTAL}
        if "sources" in facts:
            facts["sources"] = [(Path(each).suffix, Path(each).read_bytes()) for each in _listed(facts["sources"])]
        text = repr((sorted(facts.items()), os.environ.get("TORCH_CUDA_ARCH_LIST")))
        if "TORCH_LIBRARY" in text:  # its operators may be registered under the extension's name
            text += request["name"]
        return _digest(text.replace(str(self._home), "~"))

    def _build(self, request: dict[str, Any], entry: Path) -> None:
        """Put the library, or the compiler's error, in the folder `entry`."""

        def keep(name: str, folder: str, is_python_module: bool) -> None:
            entry.mkdir(parents=True)
            shutil.copyfile(Path(folder, f"{name}.so"), entry / f"{name}.so")

        # torch adds to the lists that it is given. With `verbose` it leaves the compiler's message out of its error.
        quiet = copy.deepcopy(request) | {"verbose": False, "use_pch": False}
        quiet = {key: value for key, value in quiet.items() if key in self._signature.parameters}
        if self._module.IS_HIP_EXTENSION:
            quiet["extra_cuda_cflags"] = for_hipcc(_listed(quiet.get("extra_cuda_cflags")))
        cuda = "\n".join(_listed(request.get("cuda_sources")))
        os.environ[LIGHT_HEADERS] = "1" if suits_light_headers(cuda) else ""
        try:
            with self._compiling(keep):
                self._function(**quiet)
        except RuntimeError as error:
            if not str(error).startswith("Error building extension"):
                raise
            entry.mkdir(parents=True)
            without_folders = re.sub(rf"{re.escape(str(self._home))}/(\S*/)?", "", str(error))
            (entry / ERROR).write_text(without_folders)

    @contextmanager
    def _compiling(self, keep: Callable[[str, str, bool], None]) -> Iterator[None]:
        """Make torch hand the finished library to `keep` in place of loading it, and show that a compiler runs."""
        load = self._module._import_module_from_library
        self._module._import_module_from_library = keep
        (self._home / COMPILING).write_text("")  # in the sandbox, touch() does nothing
        try:
            yield
        finally:
            (self._home / COMPILING).unlink()
            self._module._import_module_from_library = load


def suits_light_headers(cuda: str) -> bool:
    """Say whether torch/extension.h may be cut down to its tensors, which halves nvcc's time.

    A name that is then missing is an error, after which the real header is used. Only a macro could differ silently.
    """
    return bool(FIRST_INCLUDES.match(cuda)) and not NEEDS_ALL_HEADERS.search(cuda)


def use_prebuilt(wrap: Callable[[Loader], Callable[..., Any]] = lambda loader: loader) -> None:
    """Change the module when it is imported. Importing it now would open the GPU, and then no fork could."""

    class Finder:
        def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
            if name != MODULE:
                return None
            spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
            execute = spec.loader.exec_module

            def execute_and_change(module: Any) -> None:
                execute(module)
                module.load_inline = wrap(Loader(module, module.load_inline))
                module.load = wrap(Loader(module, module.load))

            spec.loader.exec_module = execute_and_change
            return spec

    sys.meta_path.insert(0, Finder())


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str) else list(value or ())


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]
