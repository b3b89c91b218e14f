"""The options of the commands that grade, and what they are read into."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hpcbench.core.errors import UserError
from hpcbench.core.terms import Baseline, CheckedSizes, Device, Isolation, Language, Preset, Standard
from hpcbench.core.text import split

if TYPE_CHECKING:
    from hpcbench.core.grade import Grading, Source
    from hpcbench.kernels.manifest import Kernel

KernelArgument = Annotated[str, typer.Argument(metavar="KERNEL", help="A kernel's id or folder.")]
FileArgument = Annotated[Path, typer.Argument(metavar="FILE", help="The source.")]
KernelsOption = Annotated[
    list[str], typer.Option("--kernels", metavar="SELECTOR", help="Ids, tracks, tags or folders.")
]
LANGUAGE_NAMES = ", ".join(Language)
LanguageOption = Annotated[
    str | None, typer.Option(metavar="L", help=f"{LANGUAGE_NAMES}. Default: by the file's suffix.")
]
DeviceOption = Annotated[Device | None, typer.Option(help="Default: the language's own. Python on gpu is torch.")]
PresetOption = Annotated[Preset | None, typer.Option(case_sensitive=False, help="Default: M.")]
SizesOption = Annotated[
    CheckedSizes | None, typer.Option(help="own checks a suite's kernel at the suite's size alone. Default: all.")
]
ThreadsOption = Annotated[int | None, typer.Option(metavar="N", help="Default: the cores of a NUMA domain, up to 8.")]
RanksOption = Annotated[int | None, typer.Option(metavar="N", help="For a multi-node kernel. Default: 2.")]
RankNodesOption = Annotated[int | None, typer.Option(metavar="N", help="Nodes of this Slurm allocation. Default: 1.")]
BaselineOption = Annotated[Baseline | None, typer.Option(help="Default: the kernel's own.")]
IsolationOption = Annotated[Isolation | None, typer.Option(help="Default: auto.")]
TimeoutOption = Annotated[
    float | None, typer.Option("--timeout", metavar="SECONDS", help="For one call. Default: scaled to the baseline.")
]
ToolchainOption = Annotated[
    str | None, typer.Option(metavar="CC", help="Such as clang-22. It builds the C baseline too. Default: gcc.")
]
StandardOption = Annotated[Standard | None, typer.Option(case_sensitive=False, help="Default: any that builds.")]
FlagOption = Annotated[list[str] | None, typer.Option("--flag", help="An allowed compiler flag: --flag=-O2.")]
LibraryOption = Annotated[list[str] | None, typer.Option("--library", help="A library to allow, such as openblas.")]


def read_grading(**options: Any) -> "Grading":
    """Return the judge's settings. An option that is not given leaves its HPCBENCH_* variable or its default."""
    from hpcbench.core.grade import grading_of

    flags = {"call_timeout": "--timeout", "libraries": "--library", "standards": "--standard"}
    given = {key: value for key, value in options.items() if value not in (None, ())}
    return grading_of(given, lambda key: flags.get(key, f"--{key.replace('_', '-')}"))


def select_kernels(selectors: list[str], workspace: Path | None) -> "list[Kernel]":
    from hpcbench.core.paths import Workspace
    from hpcbench.kernels.selectors import Catalog

    if not split(selectors):
        raise UserError("no kernel is named. Name a kernel, a track or a tag.")
    return Catalog(Workspace.find(workspace)).select(split(selectors))


def select_kernel(selector: str, workspace: Path | None) -> "Kernel":
    from hpcbench.core.paths import Workspace
    from hpcbench.kernels.selectors import Catalog

    return Catalog(Workspace.find(workspace)).one(selector)


def read_source(file: Path, language: str | None, flags: list[str] | None, libraries: list[str] | None) -> "Source":
    from hpcbench.core.files import read_text
    from hpcbench.core.grade import MAX_SOURCE_BYTES, Source
    from hpcbench.judge.build.languages import language_of

    text = read_text(file, MAX_SOURCE_BYTES)
    return Source(
        language=Language.parse(language) if language else language_of(file),
        source=text,
        flags=tuple(split(flags)),
        libraries=tuple(split(libraries)),
    )
