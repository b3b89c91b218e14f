"""The files around a kernel, and which build they call for."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from hpcbench.core.cpp import function_names, without_comments
from hpcbench.core.errors import UserError
from hpcbench.core.files import read_text, shown
from hpcbench.core.terms import Language
from hpcbench.suites.geak.task import (
    BUILD,
    COMMANDMENT,
    DEVICE_CODE,
    KERNEL_SUFFIXES,
    SHAPES_SOURCE,
    SUPPORT,
    is_hip,
)
from hpcbench.tools.runner_generator.request import BuildKind, RunnerRequest
from hpcbench.tools.runner_generator.runner_files.building import SOURCE_SUFFIXES

WRITTEN = (COMMANDMENT, "runner.py", "run.sh", SHAPES_SOURCE, SUPPORT)  # by `runner new`
MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
PRODUCT_SUFFIXES = ("", ".o", ".a", ".so", ".pyc")
BINDING = re.compile(r"\b(PYBIND11_MODULE|TORCH_LIBRARY(?:_FRAGMENT)?)\s*\(\s*(\w+)")
TEST_FILE = re.compile(r"(^|/)(conf)?test|_test\.")
MOST_FILES = 2000
MOST_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Project:
    folder: Path
    kernel: str  # this and the files are relative to the folder
    files: tuple[str, ...]

    @staticmethod
    def around(request: RunnerRequest) -> "Project":
        kernel = request.kernel.absolute()
        if kernel.suffix not in KERNEL_SUFFIXES or not kernel.is_file():
            raise UserError(
                f"{shown(kernel)} is not a kernel's file. Name one that ends in {', '.join(KERNEL_SUFFIXES)}."
            )
        folder = (request.folder or kernel.parent).resolve()
        name = name_within(folder, kernel)
        # The name goes into an #include and between backticks.
        if not re.fullmatch(r'[^`"\\\x00-\x1f]+', name) or name in WRITTEN:
            raise UserError(f"a runner cannot be written for a kernel named {name!r}. Rename the file.")
        return Project(folder, name, tuple(sorted({*_list_files(folder), name})))

    def code(self, name: str) -> str:
        """Return a file's text, without its comments if it is C++."""
        text = read_text(self.folder / name)
        return without_comments(text) if name.endswith(SOURCE_SUFFIXES) else text

    @property
    def is_python(self) -> bool:
        return self.kernel.endswith(".py")

    @property
    def native_files(self) -> list[str]:
        return [name for name in self.files if name.endswith(SOURCE_SUFFIXES)]

    @property
    def language(self) -> Language:
        code = self.code(self.kernel)
        if is_hip(Path(self.kernel), code):
            return Language.HIP
        return Language.TRITON if self.is_python and "triton" in code else Language.CUDA

    def find_binding(self) -> str | None:
        """Return the file that makes the kernel an extension: the kernel's own, or one that binds a function of it."""
        kernel_code = self.code(self.kernel)
        if BINDING.search(kernel_code):
            return self.kernel
        defined = function_names(kernel_code)
        bindings = []
        for name in self.native_files:
            code = self.code(name)
            macro = BINDING.search(code)
            if macro and defined.intersection(re.findall(r"\w+", code[macro.end() :])):
                bindings.append(name)
        if len(bindings) > 1:
            raise UserError(f"{' and '.join(bindings)} each bind {self.kernel}. Move all but one out of the folder.")
        return bindings[0] if bindings else None

    def makes_bench(self) -> bool:
        """Say whether the Makefile has a target `bench`, which it may spell through a variable."""
        makefile = next((self.code(name) for name in MAKEFILES if name in self.files), "")
        variables = re.findall(r"^(\w+)\s*[:?]?=\s*(?:\./)?bench\s*$", makefile, re.MULTILINE)
        spellings = [r"(?:\./)?bench", *(rf"\$[({{]{variable}[)}}]" for variable in variables)]
        rule = rf"^(?:[^\s:#=]+ +)*(?:{'|'.join(spellings)})(?: +[^\s:=]+)* *:(?!=)"  # among any other targets
        return bool(re.search(rule, makefile, re.MULTILINE))

    def detect_build(self) -> BuildKind:
        code = self.code(self.kernel)
        if self.is_python:
            if "cpp_extension" in code:
                return BuildKind.EXTENSION
            if DEVICE_CODE.search(code):
                return BuildKind.TRITON
        elif self.find_binding():
            return BuildKind.EXTENSION
        elif self.makes_bench():
            return BuildKind.MAKE
        elif DEVICE_CODE.search(code):
            return BuildKind.BARE
        raise UserError(
            f"{shown(self.folder / self.kernel)} has no triton.jit, __global__ or binding, and no Makefile beside it"
            " has a target `bench`. Name the kernel's own file, or pass --folder for its Makefile, or --build."
        )

    def files_to_freeze(self, build: BuildKind) -> list[str]:
        """Return the files that a build may read. Python's tests are left out, since pytest would find two of each."""
        if build is BuildKind.MAKE:
            return [name for name in self.files if not _is_product(Path(name))]
        if not self.is_python:
            return self.native_files
        python_files = [name for name in self.files if name.endswith(".py") and not TEST_FILE.search(name)]
        return sorted({self.kernel, *python_files, *self.native_files})

    def files_mentioning(self, kind: str, words: list[str]) -> list[Path]:
        """Return the other sources that have `kind`, such as "test", in their name, and that use one of these words."""
        named = re.compile(rf"(^|[/_-]){kind}", re.IGNORECASE)
        used = re.compile(rf"\b({'|'.join(map(re.escape, words))})\b")
        names = (name for name in self.files if name.endswith((".py", *SOURCE_SUFFIXES)) and name != self.kernel)
        return [self.folder / name for name in names if named.search(name) and used.search(self.code(name))]


def name_within(folder: Path, path: Path) -> str:
    if not path.resolve().is_relative_to(folder):
        raise UserError(f"{shown(path)} is outside {shown(folder)}. Copy it in, or pass a --folder that holds it.")
    return str(path.resolve().relative_to(folder))


def _is_product(path: Path) -> bool:
    return path.suffix in PRODUCT_SUFFIXES and path.name not in MAKEFILES


def _list_files(folder: Path) -> list[str]:
    """Return a folder's files, without hidden ones, caches, builds, and what an earlier `runner new` wrote."""
    names = []
    total_bytes = 0
    for parent, subfolders, files in os.walk(folder):
        left_out = {BUILD, "__pycache__"}
        if parent == str(folder):
            left_out.update(WRITTEN)
        subfolders[:] = [name for name in subfolders if name not in left_out and not name.startswith(".")]
        for name in files:
            path = Path(parent, name)
            if name not in left_out and not name.startswith(".") and path.is_file():
                names.append(str(path.relative_to(folder)))
                total_bytes += path.stat().st_size
        if len(names) > MOST_FILES or total_bytes > MOST_BYTES:
            limit = f"{MOST_FILES:,} files or {MOST_BYTES >> 20} MiB"
            raise UserError(f"{shown(folder)} holds over {limit}. Give the kernel a folder with only what it needs.")
    return names
