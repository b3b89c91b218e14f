"""Each vendor's profiler: where it is, how it is run, and how its capture is read."""

import csv
import io
import os
import platform
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Protocol

from hpcbench.judge.backends.gpu.inside.profiled import MARKER, ProfileMode
from hpcbench.judge.backends.gpu.profiling.launches import Launch, is_copy_or_fill, stem
from hpcbench.judge.host.gpus import AMD, NVIDIA, Gpu
from hpcbench.judge.host.machine import find_program
from hpcbench.judge.host.vendors.rocm import find_rocm

NCU_METRICS = {  # in a Launch's order, with the unit that each must come in and the factor to the Launch's unit
    "gpu__time_duration.sum": ("ns|nsecond", 1e-3),
    "dram__bytes.sum.per_second": ("byte/s|byte/second", 1e-9),
    "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed": ("%", 0.01),
    "sm__throughput.avg.pct_of_peak_sustained_elapsed": ("%", 0.01),
    "sm__warps_active.avg.pct_of_peak_sustained_active": ("%", 0.01),
    "launch__registers_per_thread": ("register/thread", 1),
    "launch__shared_mem_per_block": ("byte/block", 1),
}
# The bytes that one count of each counter stands for. On gfx950, FETCH_SIZE takes a read of 128 bytes for one of 64
# before ROCm 7.12, so there the reads of each size are counted instead.
FETCHED = {"FETCH_SIZE": 1024}
READS = {"gfx950": {"TCC_EA0_RDREQ_32B_sum": 32, "TCC_EA0_RDREQ_64B_sum": 64, "TCC_EA0_RDREQ_128B_sum": 128}}
WRITTEN = {"WRITE_SIZE": 1024}
# PyTorch's wheels have their own copies of these, and rocprofv3 fails in a process that holds two.
PROFILER_LIBRARIES = ("librocprofiler-register.so", "librocprofiler-sdk.so", "libhsa-amd-aqlprofile64.so")


class Profiler(Protocol):
    """One vendor's profiler."""

    name: ClassVar[str]
    mode: ClassVar[ProfileMode]
    capture: ClassVar[str]  # the file that a pass writes
    environment: ClassVar[Mapping[str, str]]
    runs_beside_target: ClassVar[bool]  # whether it stays as a process of its own, or becomes its target
    legend: ClassVar[str]  # how to read its table

    def find(self) -> tuple[Path, Path] | None:
        """Return its program and the folder that holds all of it, or None if it is not installed."""

    def passes(self, program: Path, python: Sequence[str], launches: int) -> list[list[str]]:
        """Return, for each run of the source, the words that go before its command. The call makes `launches`."""

    def read(self, captures: Sequence[str]) -> list[Launch]:
        """Return the launches in the passes' files. Raise ValueError or LookupError if those cannot be read."""


@dataclass(frozen=True)
class Ncu:
    """NVIDIA's Nsight Compute."""

    name: ClassVar[str] = "ncu"
    mode: ClassVar[ProfileMode] = ProfileMode.IN_RANGE
    runs_beside_target: ClassVar[bool] = True
    capture: ClassVar[str] = "ncu.csv"
    environment: ClassVar[Mapping[str, str]] = {"NV_COMPUTE_PROFILER_DISABLE_STOCK_FILE_DEPLOYMENT": "1"}
    legend: ClassVar[str] = "memory and compute are shares of the DRAM's and the SMs' peak throughput."

    def find(self) -> tuple[Path, Path] | None:
        """Look where ncu's script on PATH would: beside that script, in CUDA's toolkit, and under /opt."""
        scripts = [script.resolve() for script in map(find_program, ("ncu", "nvcc")) if script]
        toolkits = [script.parent.parent for script in scripts]
        toolkits.append(Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda"))
        roots = [script.parent for script in scripts]
        for toolkit in toolkits:
            roots += sorted(toolkit.glob("nsight-compute*"), reverse=True)
        roots += sorted(Path("/opt/nvidia/nsight-compute").glob("*"), reverse=True)
        roots.append(Path("/usr/lib/nsight-compute"))
        processor = "a64" if platform.machine() == "aarch64" else "x64"
        for root in roots:
            if program := next(root.glob(f"target/linux-desktop-*-{processor}/ncu"), None):
                return program, root
        return None

    def passes(self, program: Path, python: Sequence[str], launches: int) -> list[list[str]]:
        """Return one pass, which leaves the GPU's clocks alone.

        It records one launch more than the probe saw, which is enough to show a difference.
        """
        options = "--clock-control none --cache-control all --profile-from-start off --target-processes all"
        options += " --config-file off --rename-kernels off --apply-rules off --csv --page raw --print-units base"
        options += f" --print-kernel-base function --log-file {self.capture} --launch-count {launches + 1}"
        return [[str(program), *options.split(), "--metrics", ",".join(NCU_METRICS)]]

    def read(self, captures: Sequence[str]) -> list[Launch]:
        if errors := re.findall(r"^==ERROR== (.*)", captures[0], re.MULTILINE):
            raise ValueError(" ".join(errors[:3])[:600])
        header = re.search(r'^"ID",', captures[0], re.MULTILINE)
        if not header:
            raise ValueError("it holds no launch")
        lines = [line for line in captures[0][header.start() :].splitlines() if line.startswith('"')]
        units, *rows = csv.DictReader(lines, restval="")
        for metric, (unit, _) in NCU_METRICS.items():
            if not re.fullmatch(unit, units[metric]):
                raise ValueError(f"{metric} is in {units[metric][:20]}")
        launches = []
        for row in rows:
            figures = [float(row[metric].replace(",", "")) * factor for metric, (_, factor) in NCU_METRICS.items()]
            launches.append(Launch(row["Kernel Name"], *figures))
        return launches


@dataclass(frozen=True)
class Rocprof:
    """AMD's rocprofv3."""

    gpu: Gpu
    name: ClassVar[str] = "rocprofv3"
    mode: ClassVar[ProfileMode] = ProfileMode.AFTER_MARKER
    runs_beside_target: ClassVar[bool] = False
    capture: ClassVar[str] = "rocprof_counter_collection.csv"
    environment: ClassVar[Mapping[str, str]] = {}
    legend: ClassVar[str] = "GB/s is the L2's traffic to memory. compute is the busier of the vector and matrix units."

    def find(self) -> tuple[Path, Path] | None:
        """Look beside the GPU's runtime first, since rocprofv3 works only with the ROCm that it came with."""
        roots = filter(None, (Path(self.gpu.library).parent.parent, find_rocm()))
        candidates = (*(root / "bin" / self.name for root in roots), find_program(self.name))
        for candidate in candidates:
            if candidate and candidate.is_file():
                program = candidate.resolve()
                return program, program.parent.parent
        return None

    def passes(self, program: Path, python: Sequence[str], launches: int) -> list[list[str]]:
        """Return two passes, since the L2 has four counters.

        rocprofv3 is a Python script. Given one pass it becomes its target, and leaves no process of its own.
        """
        passes = ((*self._reads, "OccupancyPercent"), (*WRITTEN, "VALUBusy", "MfmaUtil"))
        output = ["--output-format", "csv", "-d", ".", "-o", self.capture.partition("_")[0]]
        start = [*python, str(program), *self._preload(program.parent.parent / "lib")]
        return [[*start, "--pmc", *counters, *output, "--"] for counters in passes]

    def read(self, captures: Sequence[str]) -> list[Launch]:
        reads, writes = map(_dispatches, captures)
        if [row["Kernel_Name"] for row in reads] != [row["Kernel_Name"] for row in writes]:
            raise ValueError("its two passes saw different launches")
        launches = []
        for of_reads, of_writes in zip(reads, writes, strict=True):
            row = of_writes | of_reads
            ns = int(row["End_Timestamp"]) - int(row["Start_Timestamp"])
            if ns <= 0:
                raise ValueError("a launch took no time")
            rate = sum(float(row[counter]) * size for counter, size in (self._reads | WRITTEN).items()) / ns
            launch = Launch(
                name=row["Kernel_Name"],
                microseconds=ns / 1e3,
                gb_per_s=rate,
                memory=None,
                compute=max(float(row["VALUBusy"]), float(row["MfmaUtil"])) / 100,
                occupancy=float(row["OccupancyPercent"]) / 100,
                registers=int(row["VGPR_Count"]) + int(row.get("Accum_VGPR_Count", 0)),
                shared_bytes=int(row["LDS_Block_Size"]),
            )
            launches.append(launch)
        return launches

    @property
    def _reads(self) -> dict[str, int]:
        return READS.get(self.gpu.architecture, FETCHED)

    def _preload(self, own: Path) -> list[str]:
        """Load its own libraries under the bare names by which torch asks for its copies, which are then not loaded.

        rocprofv3 puts the folder `own` on the loader's path.
        """
        runtimes = Path(self.gpu.library).parent
        if runtimes.resolve() == own.resolve():
            return []
        doubled = [name for name in PROFILER_LIBRARIES if (runtimes / name).exists() and (own / name).exists()]
        return ["--preload", *doubled] if doubled else []


def _dispatches(capture: str) -> list[dict[str, str]]:
    """Return the launches after the marker, each with its counters as further columns."""
    by_id: dict[int, dict[str, str]] = {}
    for row in csv.DictReader(io.StringIO(capture), restval=""):  # the file has a row for each counter
        dispatch = by_id.setdefault(int(row["Dispatch_Id"]), row)
        dispatch[row["Counter_Name"]] = row["Counter_Value"]
    markers = [number for number, row in by_id.items() if stem(row["Kernel_Name"]) == MARKER]
    if not markers:
        raise ValueError("it does not reach the call")
    later = (by_id[number] for number in sorted(by_id) if number > max(markers))
    return [row for row in later if not is_copy_or_fill(row["Kernel_Name"])]


PROFILERS: Mapping[str, Callable[[Gpu], Profiler]] = {NVIDIA: lambda gpu: Ncu(), AMD: Rocprof}
