"""The command that builds a native GPU language, and what that command must be able to read."""

from dataclasses import replace
from pathlib import Path

from hpcbench.core.grade import Source
from hpcbench.core.terms import Language
from hpcbench.judge.build.compiling import LIBRARY, LINK_FLAGS, BuildRecipe
from hpcbench.judge.build.gpu.compilers import (
    gpu_compiler,
    offline_architecture,
    opus_headers,
    triton_amd,
)
from hpcbench.judge.build.languages import LANGUAGES
from hpcbench.judge.host.gpus import Gpu
from hpcbench.judge.host.machine import find_program
from hpcbench.judge.host.vendors.rocm import describe_hipcc, find_rocm, hipcc_environment, rocm_paths

INCLUDE = Path(__file__).with_name("include")
LAST_ERROR = ("-include", str(INCLUDE / "last_error.h"))
# HIP's other flags have no counterpart, and change no result.
HIP_FLAGS_IN_NVCC = {
    "-ffast-math": ("--use_fast_math",),
    "-ffp-contract=off": ("--fmad=false",),
    "-fgpu-flush-denormals-to-zero": ("--ftz=true",),
    "-fno-hip-fp32-correctly-rounded-divide-sqrt": ("--prec-div=false", "--prec-sqrt=false"),
}
FIRST_WITH_OWN_FEATURES = 90  # from sm_90, the suffix "a" unlocks a card's own instructions, such as wgmma


def gpu_recipe(source: Source, gpu: Gpu | None, entry: str | None = None) -> BuildRecipe:
    """With no card, for the language's usual one. The link fails unless `entry` is defined."""
    compiler = gpu_compiler(source.language, gpu)
    architecture = gpu.architecture if gpu else offline_architecture(source.language)
    linking = (*LINK_FLAGS, *([f"-Wl,--defsym=hpcbench_entry={entry}"] if entry else []))
    if compiler.name == "nvcc":
        return _nvcc(compiler, source, architecture, linking)
    recipe = _clang(compiler, source, architecture, linking)
    if source.language is Language.OPUS:
        headers = opus_headers()  # AITER's finished kernels lie beside them, and stay unreadable
        recipe = replace(
            recipe, command=(*recipe.command, f"-I{headers[0].parent.parent}"), readable=(*recipe.readable, *headers)
        )
    return recipe


def _nvcc(nvcc: Path, source: Source, architecture: str, linking: tuple[str, ...]) -> BuildRecipe:
    toolchain, flags = LANGUAGES[source.language], source.flags
    number = architecture.removeprefix("sm_")
    number += "a" if number.isdigit() and int(number) >= FIRST_WITH_OWN_FEATURES else ""
    if source.language is Language.HIP:
        flags = tuple(word for flag in flags for word in HIP_FLAGS_IN_NVCC.get(flag, ()))
        flags += (f"-I{INCLUDE / 'nvidia'}", "--expt-relaxed-constexpr", "--extended-lambda")
    command = [str(nvcc), *dict.fromkeys((*toolchain.build_flags, *flags))]
    command += [f"-gencode=arch=compute_{number},code=sm_{number}", "-Xptxas=-v", "--cudart=static", "--no-device-link"]
    command += ["-shared", "-Xcompiler=-fPIC", *(flag.replace("-Wl,", "-Xlinker=") for flag in linking)]
    command += [*LAST_ERROR, "-x", "cu", toolchain.filename, "-o", LIBRARY]
    root = nvcc.parent.parent
    host = tuple(found for name in ("gcc", "g++") if (found := find_program(name)))
    return BuildRecipe(
        command=tuple(command), programs=(nvcc, *host), readable=(root / "nvvm", root / "targets", INCLUDE)
    )


def _clang(compiler: Path, source: Source, architecture: str, linking: tuple[str, ...]) -> BuildRecipe:
    """hipcc hands its flags to ROCm's clang."""
    toolchain = LANGUAGES[source.language]
    flags = [*toolchain.build_flags, *source.flags, f"--offload-arch={architecture}", "-ferror-limit=10"]
    flags += ["-no-canonical-prefixes"]  # under bubblewrap, /proc/self/exe names the first program only
    flags += ["-fPIC", "-shared", "-fuse-ld=lld", *linking]
    flags += ["-Wl,--no-dependent-libraries"]  # or `#pragma comment(lib, ...)` would link one
    files = [*LAST_ERROR, "-x", "hip", toolchain.filename, "-o", LIBRARY]
    if compiler.name != "hipcc":
        compiler, amd = compiler.resolve().with_name("clang++"), triton_amd()
        return BuildRecipe(
            command=(str(compiler), *flags, *_without_rocm(amd), *files),
            programs=(compiler,),
            readable=(amd / "include", amd / "lib", INCLUDE),
        )
    root = find_rocm() or compiler.parent.parent
    return BuildRecipe(
        command=(str(compiler), *flags, f"-Wl,-rpath,{root / 'lib'}", *files),
        programs=hipcc_programs(compiler),
        readable=(*rocm_paths(), INCLUDE),
        environment=hipcc_environment(),
    )


def hipcc_programs(hipcc: Path) -> tuple[Path, Path]:
    """Return hipcc and the clang that it starts."""
    return hipcc, describe_hipcc(hipcc).clang_folder / "clang++"


def _without_rocm(amd: Path) -> list[str]:
    """Triton's wheel has HIP's main headers and AMD's device libraries. It has no runtime to link."""
    flags = ["-nogpuinc", "-no-hip-rt", "-Wl,--warn-unresolved-symbols", "-Wl,--error-limit=0"]
    flags += ["-isystem", str(amd / "include"), "-idirafter", str(INCLUDE / "bare")]
    flags += ["-include", "__clang_hip_runtime_wrapper.h", "-include", str(INCLUDE / "bare/controls.h")]
    return [*flags, f"--hip-device-lib-path={amd / 'lib'}", "--hip-device-lib=ocml.bc", "--hip-device-lib=ockl.bc"]
