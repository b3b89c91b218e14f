"""Makes an engine ask for the job's key on every route of its loopback port, which the node's other users can reach.

A copy of this file runs on the engine's own Python, so it imports nothing of hpcbench. vLLM loads `RequireKey` as
middleware. SGLang has no such option, and is started as `python THIS_FILE PORT MODULE ARGUMENTS...`.
"""

import hmac
import os
import runpy
import sys
from typing import Any

KEY_VARIABLE = "MODEL_SERVER_KEY"


class RequireKey:
    """ASGI middleware that answers 401 to any request without the key."""

    def __init__(self, app: Any) -> None:
        self._app = app
        self._expected = f"Bearer {os.environ[KEY_VARIABLE]}".encode()

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        shown = dict(scope.get("headers", ())).get(b"authorization", b"")
        if scope["type"] == "lifespan" or hmac.compare_digest(shown, self._expected):
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await send({"type": "http.response.start", "status": 401, "headers": []})
            await send({"type": "http.response.body", "body": b"This server answers only to its job's key."})


def _run_module(port: int, module: str) -> None:
    """Runs the module as `python -m` does, with `RequireKey` around whatever it has uvicorn serve on that port."""
    import uvicorn

    load = uvicorn.Config.load

    def load_guarded(self: uvicorn.Config) -> None:
        load(self)
        if self.port == port:
            self.loaded_app = RequireKey(self.loaded_app)

    uvicorn.Config.load = load_guarded  # type: ignore[method-assign]
    runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    own_port, module_name = sys.argv[1:3]
    del sys.argv[1:3]  # the rest are the module's
    _run_module(int(own_port), module_name)
