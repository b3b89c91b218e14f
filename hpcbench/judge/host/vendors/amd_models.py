"""What Linux says of an AMD GPU: its model, and how it is partitioned."""

from contextlib import suppress
from pathlib import Path

PCI_DEVICES = Path("/sys/bus/pci/devices")
# By PCI device id, as libdrm's amdgpu.ids has them. ROCm takes its names from that file, and calls every GPU
# "AMD Radeon Graphics" where the file is missing or old.
INSTINCT_MODELS = {
    0x74A0: "MI300A",
    0x74A1: "MI300X",
    0x74A2: "MI308X",
    0x74A5: "MI325X",
    0x74A8: "MI308X HF",
    0x74A9: "MI300X HF",
    0x74B5: "MI300X VF",
    0x74B6: "MI308X",
    0x74BD: "MI300X HF",
    0x75A0: "MI350X",
    0x75A3: "MI355X",
    0x75B0: "MI350X VF",
    0x75B3: "MI355X VF",
}
GENERIC_NAMES = ("", "AMD Radeon Graphics")
WHOLE = ("SPX", "NPS1")  # the modes of compute and of memory in which a GPU is one device


def physical_bus_id(bus_id: str) -> str:
    """Return the address of the whole GPU. The driver gives a partition its number as a PCI function."""
    whole = f"{bus_id.rpartition('.')[0]}.0"
    is_partition = _read(whole, "current_compute_partition") and not _read(bus_id, "current_compute_partition")
    return whole if is_partition else bus_id


def amd_name(given: str, bus_id: str, architecture: str) -> str:
    """Return a name that is the same under every ROCm, and that no other model or partition mode has.

    `given` is the runtime's. An example is "AMD Instinct MI355X CPX NPS2".
    """
    device = physical_bus_id(bus_id)
    number = int(_read(device, "device") or "0", 16)
    if number in INSTINCT_MODELS:
        model = f"AMD Instinct {INSTINCT_MODELS[number]}"
    elif given in GENERIC_NAMES:
        model = f"AMD {architecture} {number:04x}"
    else:
        model = given
    modes = [_read(device, "current_compute_partition"), _read(device, "current_memory_partition")]
    partitioned = [mode for mode in modes if mode not in ("", "UNKNOWN", *WHOLE)]
    return " ".join((model, *partitioned))


def _read(bus_id: str, attribute: str) -> str:
    """Return an attribute of a PCI device, or "". A GPU that cannot be partitioned has no file for its mode."""
    with suppress(OSError):
        return (PCI_DEVICES / bus_id / attribute).read_text().strip()
    return ""
