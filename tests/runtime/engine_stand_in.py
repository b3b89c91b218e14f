"""Stands in for `vllm` and `python -m sglang.launch_server`: records how it was started, then plays a script.

It shows that hpcbench drives such a server. It says nothing about the real engines.
"""

import json
import os
import pkgutil
import sys
import time
from pathlib import Path

from hpcbench.runtime.serving.scripted.server import ScriptedServer, read_script


def option(name, default=None):
    return sys.argv[sys.argv.index(name) + 1] if name in sys.argv else default


if __name__ == "__main__":
    if sys.argv[1] == "-c":
        sys.exit(print("0.0-stand-in"))
    folder = Path(os.environ["STAND_IN"])
    key = os.environ.get("VLLM_API_KEY") or json.loads(Path(option("--config")).read_text())["api-key"]
    if middleware := option("--middleware"):
        pkgutil.resolve_name(middleware)(app=None)  # vLLM would not start without it
    print(f"server_args: api_key={key}", flush=True)
    (folder / f"started-{os.getpid()}.json").write_text(
        json.dumps({"arguments": sys.argv[1:], "env": dict(os.environ)})
    )
    if option("--node-rank", "0") != "0":
        time.sleep(300)
    script = read_script(folder / "envs/scripted-replies.yaml")
    ScriptedServer((option("--host"), int(option("--port"))), script, key).serve_forever()
