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
from hpcbench.judge.host.machine import find_programs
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
FIRST_WITH_OWN_FEATURES = 90  # from sm_90, the suffix "a" unlocks a GPU's own instructions, such as wgmma


def gpu_recipe(source: Source, gpu: Gpu | None, entry: str | None = None) -> BuildRecipe:
    """Return how to build the source for this GPU or, with none, for its language's usual architecture.

    With an `entry`, the link fails unless the source defines that function.
    """
    compiler = gpu_compiler(source.language, gpu)
    architecture = gpu.architecture if gpu else offline_architecture(source.language)
    linking: tuple[str, ...] = LINK_FLAGS
    if entry:
        linking += (f"-Wl,--defsym=hpcbench_entry={entry}",)
    if compiler.name == "nvcc":
        return _nvcc_recipe(compiler, source, architecture, linking)
    recipe = _clang_recipe(compiler, source, architecture, linking)
    if source.language is Language.OPUS:
        headers = opus_headers()  # AITER's finished kernels lie beside them, and stay unreadable
        include = f"-I{headers[0].parent.parent}"
        recipe = replace(recipe, command=(*recipe.command, include), readable=(*recipe.readable, *headers))
    return recipe


def _nvcc_recipe(nvcc: Path, source: Source, architecture: str, linking: tuple[str, ...]) -> BuildRecipe:
    toolchain = LANGUAGES[source.language]
    flags = source.flags
    number = architecture.removeprefix("sm_")
    if number.isdigit() and int(number) >= FIRST_WITH_OWN_FEATURES:
        number += "a"
    if source.language is Language.HIP:
        flags = tuple(word for flag in flags for word in HIP_FLAGS_IN_NVCC.get(flag, ()))
        flags += (f"-I{INCLUDE / 'nvidia'}", "--expt-relaxed-constexpr", "--extended-lambda")
    command = [str(nvcc), *dict.fromkeys((*toolchain.build_flags, *flags))]
    command += [f"-gencode=arch=compute_{number},code=sm_{number}", "-Xptxas=-v", "--cudart=static", "--no-device-link"]
    command += ["-shared", "-Xcompiler=-fPIC", *(flag.replace("-Wl,", "-Xlinker=") for flag in linking)]
    command += [*LAST_ERROR, "-x", "cu", toolchain.filename, "-o", LIBRARY]
    root = nvcc.parent.parent
    host_compilers = find_programs("gcc", "g++")
    return BuildRecipe(
        command=tuple(command), programs=(nvcc, *host_compilers), readable=(root / "nvvm", root / "targets", INCLUDE)
    )


def _clang_recipe(compiler: Path, source: Source, architecture: str, linking: tuple[str, ...]) -> BuildRecipe:
    """Return the recipe for hipcc, which hands its flags to ROCm's clang, or for a plain clang with no ROCm."""
    toolchain = LANGUAGES[source.language]
    flags = [*toolchain.build_flags, *source.flags, f"--offload-arch={architecture}", "-ferror-limit=10"]
    flags += ["-no-canonical-prefixes"]  # under bubblewrap, /proc/self/exe names the first program only
    flags += ["-fPIC", "-shared", "-fuse-ld=lld", *linking]
    flags += ["-Wl,--no-dependent-libraries"]  # or `#pragma comment(lib, ...)` would link one
    files = [*LAST_ERROR, "-x", "hip", toolchain.filename, "-o", LIBRARY]
    if compiler.name != "hipcc":
        compiler = compiler.resolve().with_name("clang++")
        amd = triton_amd()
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
    """Return the flags that use HIP's headers and AMD's device libraries from Triton's wheel. It has no runtime."""
    flags = ["-nogpuinc", "-no-hip-rt", "-Wl,--warn-unresolved-symbols", "-Wl,--error-limit=0"]
    flags += ["-isystem", str(amd / "include"), "-idirafter", str(INCLUDE / "bare")]
    flags += ["-include", "__clang_hip_runtime_wrapper.h", "-include", str(INCLUDE / "bare/controls.h")]
    return [*flags, f"--hip-device-lib-path={amd / 'lib'}", "--hip-device-lib=ocml.bc", "--hip-device-lib=ockl.bc"]
