"""The files around a kernel, and which build they call for."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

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
from hpcbench.tools.runner_generator.inference.signatures import without_comments
from hpcbench.tools.runner_generator.request import BuildKind, RunnerRequest
from hpcbench.tools.runner_generator.runner_files.building import SOURCE_SUFFIXES

WRITTEN = (COMMANDMENT, "runner.py", "run.sh", SHAPES_SOURCE, SUPPORT)
MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
PRODUCTS = ("", ".o", ".a", ".so", ".pyc")
BINDING = re.compile(r"\b(PYBIND11_MODULE|TORCH_LIBRARY(?:_FRAGMENT)?)\s*\(\s*(\w+)")
MOST_FILES, MOST_BYTES = 2000, 64 * 2**20


@dataclass(frozen=True)
class Project:
    folder: Path
    kernel: str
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
        if not re.fullmatch(r'[^`"\\\x00-\x1f]+', name) or name in WRITTEN:
            raise UserError(f"a runner cannot be written for a kernel named {name!r}. Rename the file.")
        return Project(folder, name, tuple(sorted({*list_files(folder, WRITTEN), name})))

    def code(self, name: str) -> str:
        text = read_text(self.folder / name)
        return without_comments(text) if name.endswith(SOURCE_SUFFIXES) else text

    @property
    def native(self) -> list[str]:
        return [name for name in self.files if name.endswith(SOURCE_SUFFIXES)]

    @property
    def language(self) -> Language:
        code = self.code(self.kernel)
        if is_hip(Path(self.kernel), code):
            return Language.HIP
        return Language.TRITON if self.kernel.endswith(".py") and "triton" in code else Language.CUDA

    def binding(self) -> str | None:
        """The file that makes the kernel an extension: itself, or one that names a function of it."""
        code = self.code(self.kernel)
        if BINDING.search(code):
            return self.kernel
        defined = set(re.findall(r"(\w+)\s*\([^;{}]*\)\s*\{", code)) - {"if", "for", "while", "switch"}
        bound = {name: found for name in self.native if (found := BINDING.search(self.code(name)))}
        fitting = [
            name for name, found in bound.items() if defined & set(re.findall(r"\w+", found.string[found.end() :]))
        ]
        if len(fitting) > 1:
            raise UserError(f"{' and '.join(fitting)} each bind {self.kernel}. Move all but one out of the folder.")
        return fitting[0] if fitting else None

    def makes_bench(self) -> bool:
        """The target may be spelled through a variable."""
        text = next((self.code(name) for name in MAKEFILES if name in self.files), "")
        names = re.findall(r"^(\w+)\s*[:?]?=\s*(?:\./)?bench\s*$", text, re.MULTILINE)
        target = "|".join((r"(?:\./)?bench", *(rf"\$[({{]{name}[)}}]" for name in names)))
        return bool(re.search(rf"^(?:[^\s:#=]+ +)*(?:{target})(?: +[^\s:=]+)* *:(?!=)", text, re.MULTILINE))

    def detect(self) -> BuildKind:
        code = self.code(self.kernel)
        if self.kernel.endswith(".py"):
            if "cpp_extension" in code:
                return BuildKind.EXTENSION
            if DEVICE_CODE.search(code):
                return BuildKind.TRITON
        elif self.binding():
            return BuildKind.EXTENSION
        elif self.makes_bench():
            return BuildKind.MAKE
        elif DEVICE_CODE.search(code):
            return BuildKind.BARE
        raise UserError(
            f"{shown(self.folder / self.kernel)} has no triton.jit, __global__ or binding, and no Makefile beside it"
            " has a target `bench`. Name the kernel's own file, or pass --folder for its Makefile, or --build."
        )

    def frozen(self, build: BuildKind) -> list[str]:
        """What a build may read. Tests are left out, since pytest would find two of each."""
        if build is BuildKind.MAKE:
            return [name for name in self.files if Path(name).suffix not in PRODUCTS or Path(name).name in MAKEFILES]
        if not self.kernel.endswith(".py"):
            return self.native
        python = [
            name for name in self.files if name.endswith(".py") and not re.search(r"(^|/)(conf)?test|_test\.", name)
        ]
        return sorted({self.kernel, *python, *self.native})

    def mentioning(self, kind: str, words: list[str]) -> list[Path]:
        """The benchmark or test files, by their names, that use one of these words."""
        named = re.compile(rf"(^|[/_-]){kind}", re.IGNORECASE)
        used = re.compile(rf"\b({'|'.join(map(re.escape, words))})\b")
        names = (name for name in self.files if name.endswith((".py", *SOURCE_SUFFIXES)) and name != self.kernel)
        return [self.folder / name for name in names if named.search(name) and used.search(self.code(name))]


def name_within(folder: Path, path: Path) -> str:
    if not path.resolve().is_relative_to(folder):
        raise UserError(f"{shown(path)} is outside {shown(folder)}. Copy it in, or pass a --folder that holds it.")
    return str(path.resolve().relative_to(folder))


def list_files(folder: Path, left_out: tuple[str, ...] = ()) -> list[str]:
    """Without hidden files, caches and builds."""
    names, size = [], 0
    for parent, folders, files in os.walk(folder):
        skipped = (BUILD, "__pycache__", *(left_out if parent == str(folder) else ()))
        folders[:] = [name for name in folders if name not in skipped and not name.startswith(".")]
        for path in (Path(parent, name) for name in files if name not in skipped and not name.startswith(".")):
            if path.is_file():
                names.append(str(path.relative_to(folder)))
                size += path.stat().st_size
        if len(names) > MOST_FILES or size > MOST_BYTES:
            limit = f"{MOST_FILES:,} files or {MOST_BYTES >> 20} MiB"
            raise UserError(f"{shown(folder)} holds over {limit}. Give the kernel a folder with only what it needs.")
    return sorted(names)
