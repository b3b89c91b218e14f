"""Making one warmed call of a source, to list its launches or under a profiler. profiling/profile.py starts it."""

import json
from collections.abc import Callable
from enum import StrEnum, auto
from pathlib import Path
from typing import Any, TypedDict, assert_never

from hpcbench.judge.backends.gpu.inside.calls import DescribedCall, EntryPoint
from hpcbench.judge.backends.gpu.inside.worker import set_up_torch
from hpcbench.judge.host.gpu_driver import Driver, load_driver

PROBED = "launches.json"
MARKER = "spin_kernel"  # what torch.cuda._sleep launches
FLUSH_BYTES = 2**29


class ProfileMode(StrEnum):
    """How the call is set apart from the rest of the process's work."""

    PROBE = auto()
    IN_RANGE = auto()
    AFTER_MARKER = auto()


class ProfileSettings(TypedDict):
    """The call to make. It comes on the command line."""

    vendor: str
    library: str
    file: str
    name: str
    inputs: str  # a file that holds the whole buffer
    bytes: int
    call: DescribedCall
    keep_defaults: bool  # see set_up_torch


def probe(torch: Any, call: Callable[[], None]) -> None:
    """Write the names of the call's launches, as torch's profiler sees them, to the file PROBED."""
    with torch.profiler.profile() as profile:
        call()
    on_device = [each for each in profile.events() if each.device_type == torch.profiler.DeviceType.CUDA]
    Path(PROBED).write_text(json.dumps([each.name for each in on_device if not each.is_user_annotation]))


def in_range(driver: Driver, call: Callable[[], None]) -> None:
    """Mark the call's start and end for ncu, which records nothing outside them and empties the caches itself."""
    driver.call("ProfilerStart")
    call()
    driver.call("ProfilerStop")


def after_marker(torch: Any, driver: Driver, call: Callable[[], None]) -> None:
    """Flush the caches and launch a marker before the call, since rocprofv3 records every launch of the process."""
    torch.zeros(FLUSH_BYTES, dtype=torch.uint8, device=driver.torch_device)
    torch.cuda._sleep(1)
    driver.synchronize()
    call()


def main(mode_name: str, settings: str) -> None:
    """Make the call. This returns and does not exit, since rocprofv3 writes its files in an exit handler."""
    import torch

    mode = ProfileMode(mode_name)
    given: ProfileSettings = json.loads(settings)
    set_up_torch(keep_defaults=given["keep_defaults"])
    driver = load_driver(given["vendor"], given["library"])
    driver.open()
    inputs = torch.from_file(given["inputs"], shared=False, size=given["bytes"], dtype=torch.uint8)
    arena = inputs.to(driver.torch_device, copy=True)
    function = EntryPoint(given["file"], given["name"])
    arguments = function.arguments(given["call"], arena.data_ptr(), driver.tensor)

    def call() -> None:
        function.call(*arguments)
        driver.synchronize()
        function.check_launches()

    call()  # compiles and autotunes
    arena.copy_(inputs)
    driver.synchronize()
    match mode:
        case ProfileMode.PROBE:
            probe(torch, call)
        case ProfileMode.IN_RANGE:
            in_range(driver, call)
        case ProfileMode.AFTER_MARKER:
            after_marker(torch, driver, call)
        case _:
            assert_never(mode)
