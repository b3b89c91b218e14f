"""Starts a run's frozen copy of hpcbench, which `frozen_release.py` has put first on Python's path.

    python frozen_main.py command ARGUMENT...
    python frozen_main.py plan KEYWORDS_AS_JSON

`hpcbench` is another release here, so this program uses only what every release promises: the command, and `plan`.
"""

import ctypes
import importlib
import json
import runpy
import signal
import sys
import time

PR_SET_PDEATHSIG = 1
USER_ERROR_EXIT = 2
SAME_INTERRUPT_S = 2


def main() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGTERM))  # local jobs must end with the user's command
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        _take_each_interrupt_once()
    hpcbench = importlib.import_module("hpcbench")
    mode = sys.argv.pop(1)
    try:
        if mode == "plan":
            print(json.dumps(hpcbench.plan(**json.loads(sys.argv[1]))))
        else:
            runpy.run_module("hpcbench", run_name="__main__")
    except ModuleNotFoundError as error:
        _refuse(
            f"this run's copy of hpcbench {hpcbench.__version__} imports {error.name}, which is not installed."
            " Install it, or submit with --new."
        )
    except hpcbench.UserError as error:
        _refuse(str(error))


def _take_each_interrupt_once() -> None:
    """Ctrl-C arrives twice: from the terminal, and through the user's command. The second must not end the clean-up."""
    ignored_until = 0.0

    def interrupt(*_: object) -> None:
        nonlocal ignored_until
        if time.monotonic() >= ignored_until:
            ignored_until = time.monotonic() + SAME_INTERRUPT_S
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)


def _refuse(message: str) -> None:
    print(message, file=sys.stderr)
    sys.exit(USER_ERROR_EXIT)


if __name__ == "__main__":
    main()
