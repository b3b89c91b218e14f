"""One warmed call of a source, for a launch probe or under a profiler. judge/gpu/profile.py is the other end."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hpcbench.judge.backends.gpu.inside.calls import EntryPoint
from hpcbench.judge.backends.gpu.inside.worker import set_up_torch
from hpcbench.judge.host.gpu_driver import Driver, load_driver

PROBED = "launches.json"
MARKER = "spin_kernel"  # what torch.cuda._sleep launches
DISPLACING_BYTES = 2**29


def probe(torch: Any, driver: Driver, call: Callable[[], None]) -> None:
    with torch.profiler.profile() as profile:
        call()
    on_device = [each for each in profile.events() if each.device_type == torch.profiler.DeviceType.CUDA]
    Path(PROBED).write_text(json.dumps([each.name for each in on_device if not each.is_user_annotation]))


def in_range(torch: Any, driver: Driver, call: Callable[[], None]) -> None:
    """ncu records nothing outside the range, and empties the caches itself."""
    driver.call("ProfilerStart")
    call()
    driver.call("ProfilerStop")


def after_marker(torch: Any, driver: Driver, call: Callable[[], None]) -> None:
    """rocprofv3 records every launch of the process."""
    torch.zeros(DISPLACING_BYTES, dtype=torch.uint8, device=driver.torch_device)
    torch.cuda._sleep(1)
    driver.synchronize()
    call()


def main(settings: str) -> None:
    """It returns and does not exit, since rocprofv3 writes its files in an exit handler."""
    import torch

    given = json.loads(settings)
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
    {each.__name__: each for each in (probe, in_range, after_marker)}[given["way"]](torch, driver, call)
