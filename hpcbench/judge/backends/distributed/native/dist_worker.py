"""One rank of a torch.distributed source: mpi_worker.c, for Python. It cannot import hpcbench.

python -I -S dist_worker.py WORKER_SO PACKAGES FILE FUNCTION INPUT_FD OUTPUT_FD INPUT_BYTES OUTPUT_BYTES NETWORK
"""

import ctypes
import importlib
import json
import math
import os
import socket
import sys
from datetime import timedelta
from pathlib import Path
from typing import Any

FOR_EVER = timedelta(days=30)  # the judge keeps the limits, and a frozen rank's own clocks run on


def connect_store(rank: int, ranks: int) -> Any:
    """Return torch's store. Rank 0 serves it, and tells the others its address through the judge."""
    with socket.socket(fileno=int(os.environ["PMI_FD"])).makefile("rw") as judge:

        def ask(line: str) -> str:
            print(line, file=judge, flush=True)
            return judge.readline().strip().rpartition("=")[2]

        options: dict[str, Any] = {"is_master": rank == 0, "timeout": FOR_EVER, "use_libuv": False}
        if rank == 0:
            host = os.environ["RANK_ADDRESS"]
            listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
            ask(f"cmd=put key=store value={host}/{listener.getsockname()[1]}")
            options["master_listen_fd"] = listener.detach()
        ask("cmd=barrier_in")
        host, port = ask("cmd=get key=store").split("/")
    return importlib.import_module("torch.distributed").TCPStore(host, int(port), ranks, **options)


def open_gpu() -> tuple[Any, int]:
    """Return the GPU's driver, and the address of the arena's copy that device_copier.py keeps on it."""
    vendor, library, fd, size = json.loads(os.environ["RANK_GPU"])
    driver = importlib.import_module("dist_driver").load_driver(vendor, library)
    driver.open()
    return driver, driver.attach(fd, size).address


def main(library: str, packages: str, file: str, name: str, *rest: str) -> None:
    sys.path[:0] = [packages, str(Path(file).parent)]
    sys.path.append(str(Path(library).parent))  # for the judge's own modules
    import torch
    import torch.distributed as dist

    *numbers, network = rest
    rank = int(os.environ["PMI_RANK"])
    ranks = int(os.environ["PMI_SIZE"])
    torch.set_grad_enabled(False)
    driver, gpu_address = open_gpu() if "RANK_GPU" in os.environ else (None, 0)
    on_gpu = driver is not None and driver.torch_device == "cuda"
    options: dict[str, Any] = {"rank": rank, "world_size": ranks, "timeout": FOR_EVER}
    if on_gpu:
        options["device_id"] = torch.device("cuda", 0)
    collectives = "nccl" if on_gpu else "gloo"  # ROCm's nccl is RCCL
    dist.init_process_group(collectives, store=connect_store(rank, ranks), **options)
    barrier = dist.barrier  # a source may replace the module's
    barrier()
    worker = ctypes.CDLL(library)
    worker.seal(network.encode())
    python_worker = importlib.import_module("python_worker")
    memory = python_worker.attach(worker, numbers)

    def tensor(shape: tuple[int, ...], dtype: str, offset: int) -> Any:
        """Return the argument that lies at this offset in the arena, or in its copy on the GPU."""
        torch_dtype = getattr(torch, dtype)
        count = math.prod(shape)
        size = max(count, 1) * torch_dtype.itemsize  # no storage can be empty
        if driver:
            raw = driver.tensor(gpu_address + offset, size)
        else:
            raw = torch.frombuffer(memory, dtype=torch.uint8, count=size, offset=offset)
        return raw.view(torch_dtype)[:count].view(shape)

    def after_call() -> None:
        if driver:
            driver.synchronize()
        barrier()

    def lacks_memory(error: BaseException) -> bool:
        return isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error)

    python_worker.answer_calls(worker, memory, file, name, tensor, after_call, lacks_memory)


if __name__ == "__main__":
    main(*sys.argv[1:])
