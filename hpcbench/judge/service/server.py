"""The judge as a service: starting it, and stopping it."""

import socket
from collections.abc import Callable
from contextlib import closing
from types import FrameType

import uvicorn

from hpcbench.core.errors import UserError
from hpcbench.core.terms import Device
from hpcbench.judge.backends.kernel_fit import check_kernel_fits
from hpcbench.judge.build.compilers import check_compiler, check_libraries
from hpcbench.judge.config import ServiceConfig
from hpcbench.judge.grader import Grader
from hpcbench.judge.host.lanes import lanes_for, pinned
from hpcbench.judge.service.routes import Routes
from hpcbench.judge.service.service import JudgeService

GRACE_S = 1
KEEP_ALIVE_S = 75  # longer than clients keep a connection, so that they are the ones to close it


class _Server(uvicorn.Server):
    def __init__(self, routes: Routes, on_ready: Callable[[], None]) -> None:
        options = uvicorn.Config(
            routes.app(),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=GRACE_S,
            timeout_keep_alive=KEEP_ALIVE_S,
        )
        super().__init__(options)
        self._routes, self._on_ready = routes, on_ready

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's own, this does not raise the signal again, so the caller's cleanup runs."""
        self.should_exit = True

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._routes.close()
        await super().shutdown(sockets)


def serve(config: ServiceConfig, on_ready: Callable[[str], None]) -> None:
    """Calls `on_ready` with its URL, and returns after SIGTERM or SIGINT."""
    if not config.token:
        raise UserError("the judge's token is empty. Set HPCBENCH_JUDGE_TOKEN.")
    only = config.device if config.device and (config.setup or config.device.has_ranks) else None
    devices, grading = [only] if only else [Device.CPU, Device.GPU], config.grading
    lanes = list(
        {lane: None for each in devices for lane in lanes_for(each, grading.threads, grading.lanes_per_socket)}
    )
    if config.setup:
        check_compiler(config.setup.language, grading)
    check_libraries(config.grading)
    if only and only.has_ranks:
        from hpcbench.judge.backends.distributed.checks import check_ranks

        check_ranks(config.kernels, only, grading, len(lanes[0].cores))
    for kernel in config.kernels:
        check_kernel_fits(kernel, config.grading, config.device or Device.CPU)
    with _listen(config) as listener, closing(Grader(config.judge, config.kernels)) as grader:
        grader.toolkit.sandbox.choose(config.grading.isolation)
        grader.gpu.expected = config.setup.language if config.setup else None
        on_gpus = [grader.context(grading, lane) for lane in lanes if lane.gpu]
        uses_clock = any(kernel.is_native for kernel in config.kernels)  # a suite's runner has its own
        if on_gpus and uses_clock and config.device is Device.GPU:
            lanes = [*(lane for lane in lanes if not lane.gpu), *grader.gpu.sound_lanes(on_gpus)]
        host = grader.node if config.host in ("", "0.0.0.0", "::") else config.host
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        # Where there are spare cores, the judge's own threads stay on them.
        own_cores = {core for lane in lanes for core in lane.build_cores}
        with pinned(own_cores), closing(JudgeService(config, grader, lanes)) as desk:
            _Server(Routes(desk, len(lanes[0].cores)), lambda: on_ready(url)).run([listener])


def _listen(config: ServiceConfig) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
        listener = socket.create_server((config.host, config.port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise UserError(f"cannot listen on {config.host}:{config.port}: {error}. Choose another port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # else each answer waits 40 ms for an ACK
    return listener
