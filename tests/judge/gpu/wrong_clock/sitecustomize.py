"""With this folder on PYTHONPATH, the host stands in for a GPU, and its "plain events" run a thousand times too fast.

The GPU's server, its worker and their shared memory are real.
"""

import sys
import time
from dataclasses import replace

from hpcbench.judge.host import gpus

gpus.find_gpus = lambda: (replace(gpus.NO_GPU, name="stand-in", memory_bytes=2**25),)


class Event:
    def __init__(self, enable_timing):
        assert enable_timing

    def record(self):
        self.seconds = time.perf_counter()

    def synchronize(self):
        pass

    def elapsed_time(self, end):
        return 1e6 * (end.seconds - self.seconds)  # milliseconds would be 1e3


if "hpcbench.judge.backends.gpu.server_main import main" in " ".join(sys.orig_argv):
    import torch

    from hpcbench.judge.backends.gpu.grading import plain_events

    torch.cuda.Event, torch.cuda.synchronize, plain_events.FLUSH_BYTES = Event, lambda: None, 2**10
