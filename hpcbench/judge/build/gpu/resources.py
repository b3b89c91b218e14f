"""What each device kernel uses, as the vendors' compilers report it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

MOST_SHOWN = 20
NAME_LENGTH = 200
# An AMD code object has a note in MessagePack, whose first key lists its kernels.
AMD_KERNELS = re.compile(rb"\xaeamdhsa\.kernels(?=[\x91-\x9f\xdc])")
PTXAS_KERNEL = re.compile(r"^ptxas info *: Compiling entry function '(.*)' for ", re.MULTILINE)
PTXAS_NOTES = re.compile(r"^(ptxas info *:| +\d+ bytes stack frame,).*\n?", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class Resources:
    """The registers and memory that one device kernel uses."""

    name: str
    registers: int  # vector registers of each thread, with the accumulators
    scalar_registers: int | None = None  # AMD only
    spills: int  # vector and scalar registers on AMD, 4-byte stores on NVIDIA
    scratch_bytes: int  # of each thread
    shared_bytes: int  # LDS on AMD. What a launch asks for comes on top

    def __str__(self) -> str:
        if self.scalar_registers is None:
            registers = f"{self.registers} registers"
            shared = "shared memory"
        else:
            registers = f"{self.registers} VGPRs, {self.scalar_registers} SGPRs"
            shared = "LDS"
        return (
            f"{self.name[:NAME_LENGTH]}: {registers}, {self.spills} spills, {self.scratch_bytes} bytes of scratch,"
            f" {self.shared_bytes} bytes of {shared}"
        )


def amd_resources(binary: bytes) -> list[Resources]:
    """Read the kernels' resources from a code object (hsaco), or from any file that embeds some."""
    import msgpack

    found = []
    for note in AMD_KERNELS.finditer(binary):
        reader = msgpack.Unpacker(max_buffer_size=len(binary))
        reader.feed(binary[note.end() :])
        try:
            found += [
                Resources(
                    name=str(kernel[".name"]),
                    registers=int(kernel[".vgpr_count"]),
                    scalar_registers=int(kernel[".sgpr_count"]),
                    spills=int(kernel.get(".vgpr_spill_count", 0)) + int(kernel.get(".sgpr_spill_count", 0)),
                    scratch_bytes=int(kernel[".private_segment_fixed_size"]),
                    shared_bytes=int(kernel[".group_segment_fixed_size"]),
                )
                for kernel in reader.unpack()
            ]
        except (msgpack.UnpackException, ValueError, TypeError, LookupError, OverflowError):
            continue  # the source's own data may hold the same key
    return found


def nvidia_resources(messages: str) -> list[Resources]:
    """Read the kernels' resources from what `ptxas -v` printed."""

    def number(pattern: str, text: str) -> int:
        match = re.search(rf"\b(\d{{1,9}}) {pattern}", text)
        return int(match[1]) if match else 0

    _, *parts = PTXAS_KERNEL.split(messages)  # each kernel's name, and then its text
    return [
        Resources(
            name=name,
            registers=number("registers", text),
            spills=number("bytes spill stores", text) // 4,
            scratch_bytes=number("bytes stack frame", text),
            shared_bytes=number("bytes smem", text),
        )
        for name, text in zip(parts[::2], parts[1::2], strict=True)
    ]


def report(kernels: Iterable[Resources]) -> str:
    """Return a line for each of the first distinct kernels."""
    lines = list(dict.fromkeys(str(kernel) for kernel in kernels))
    if len(lines) > MOST_SHOWN:
        lines = [*lines[:MOST_SHOWN], f"and {len(lines) - MOST_SHOWN} more"]
    return "\n".join(lines)
