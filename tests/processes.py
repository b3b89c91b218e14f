"""Finding and ending a test's processes. Any of them may end between two calls, and psutil then raises."""

from contextlib import suppress

import psutil

FIELDS = ["name", "cmdline", "cwd", "cpu_times"]


def descendants(pid=None, name=None, recursive=True):
    """The living ones. Read their FIELDS from `info`, which holds them as they were."""
    found = []
    for process in psutil.Process(pid).children(recursive):
        with suppress(psutil.NoSuchProcess):
            process.info = process.as_dict(FIELDS, ad_value="")
            if name in (None, process.info["name"]):
                found += alive([process])
    return found


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def kill_all(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
