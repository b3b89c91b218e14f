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

PR_SET_PDEATHSIG = 1
USER_ERROR_EXIT = 2


def main() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGTERM))  # local jobs must end with the user's command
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


def _refuse(message: str) -> None:
    print(message, file=sys.stderr)
    sys.exit(USER_ERROR_EXIT)


if __name__ == "__main__":
    main()
