"""The command that starts each engine's server. docs/what-has-run.md names the versions that were checked."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from hpcbench.core.extensions import ExtensionPoint, find_extension
from hpcbench.core.settings import Serving
from hpcbench.core.terms import Engine
from hpcbench.runtime.serving.engine import require_key
from hpcbench.runtime.serving.scripted.server import KEY_VARIABLE
from hpcbench.runtime.state import Rendezvous

REQUIRE_KEY = "hpcbench_require_key"  # the name under which an engine's Python finds require_key.py


@dataclass(frozen=True, kw_only=True)
class Replica:
    """One stage of one replica, where it runs."""

    serving: Serving
    weights: Path  # for `scripted`, the replies
    implementations: dict[str, Path] = field(default_factory=dict)  # those that scripted replies name
    python: str
    bind: str  # loopback: other nodes reach the engine only through the guard
    port: int
    socket: Path = Path("engine.sock")  # in a folder that no other user can enter, so it is safer than the port
    internal_port: int  # replicas that share a node must not share this
    scratch: Path
    key: str = field(repr=False)
    stage: int = 0
    first_stage: Rendezvous | None = None
    address: str = "127.0.0.1"  # at which the replica's other stages reach this one


@dataclass(frozen=True)
class Server:
    """How to start one engine's server. `version_command` prints the engine's version."""

    command: list[str]
    version_command: list[str]
    variables: dict[str, str] = field(default_factory=dict)
    # The key never goes on the command line, which any user of the node can read.
    secret_variables: dict[str, str] = field(default_factory=dict, repr=False)
    secret_files: dict[Path, str] = field(default_factory=dict, repr=False)
    uses_socket: bool = False  # it listens on the replica's `socket`, and not on its port
    python_path: Path | None = None  # a folder for the engine's Python to import from


def _options(**options: object) -> list[str]:
    """Turn `a_b=value` into `--a-b value`, and `a_b=True` into a bare `--a-b`. None and False are left out."""
    words = []
    for name, value in options.items():
        if value is None or value is False:
            continue
        words.append("--" + name.replace("_", "-"))
        if value is not True:
            words.append(str(value))
    return words


def _package_version(python: str, package: str) -> list[str]:
    return [python, "-c", f"from importlib.metadata import version; print(version({package!r}))"]


def _require_key_file(replica: Replica) -> tuple[Path, str]:
    """Return where to put a copy of require_key.py, in a folder of its own, and its text."""
    return replica.scratch / "python" / f"{REQUIRE_KEY}.py", Path(require_key.__file__).read_text()


def vllm(replica: Replica) -> Server:
    serving = replica.serving
    first = replica.first_stage
    command = ["vllm", "serve", str(replica.weights)]
    command += _options(
        served_model_name=serving.model_id,
        host=replica.bind,
        port=replica.port,
        tensor_parallel_size=serving.tensor_parallel,
        max_model_len=serving.context_length,
        gpu_memory_utilization=serving.gpu_memory_fraction,
        enable_auto_tool_choice=bool(serving.tool_parser),
        tool_call_parser=serving.tool_parser,
        reasoning_parser=serving.reasoning_parser,
        enable_prompt_tokens_details=True,
        middleware=f"{REQUIRE_KEY}.RequireKey",
    )
    if first:
        command += _options(
            pipeline_parallel_size=serving.pipeline_parallel,
            distributed_executor_backend="mp",
            nnodes=serving.pipeline_parallel,
            node_rank=replica.stage,
            master_addr=first.host,
            master_port=first.port,
            headless=replica.stage > 0,
        )
    variables = {
        "VLLM_PORT": str(replica.internal_port),
        "VLLM_HOST_IP": replica.address,
        "VLLM_NO_USAGE_STATS": "1",
    }
    secrets = dict.fromkeys(("VLLM_API_KEY", require_key.KEY_VARIABLE), replica.key)
    file, text = _require_key_file(replica)
    version = _package_version(replica.python, "vllm")
    return Server(command, version, variables, secrets, {file: text}, python_path=file.parent)


def sglang(replica: Replica) -> Server:
    serving = replica.serving
    first = replica.first_stage
    config = replica.scratch / "sglang.yaml"  # holds the key, which SGLang takes from no variable
    file, text = _require_key_file(replica)
    command = [replica.python, str(file), str(replica.port), "sglang.launch_server"]
    command += _options(
        config=config,
        model_path=replica.weights,
        served_model_name=serving.model_id,
        host=replica.bind,
        port=replica.port,
        nccl_port=replica.internal_port,
        tp_size=serving.tensor_parallel,
        context_length=serving.context_length,
        mem_fraction_static=serving.gpu_memory_fraction,
        tool_call_parser=serving.tool_parser,
        reasoning_parser=serving.reasoning_parser,
        enable_cache_report=True,
        enable_metrics=True,
    )
    if first:
        command += _options(
            pp_size=serving.pipeline_parallel,
            nnodes=serving.pipeline_parallel,
            node_rank=replica.stage,
            dist_init_addr=f"{first.host}:{first.port}",
        )
    files = {config: json.dumps({"api-key": replica.key}), file: text}
    secrets = {require_key.KEY_VARIABLE: replica.key}
    variables = {"SGLANG_HOST_IP": replica.address}
    return Server(command, _package_version(replica.python, "sglang"), variables, secrets, files)


def llamacpp(replica: Replica) -> Server:
    """Left to itself, llama-server shares one window among four requests, and shrinks it to the memory that is free."""
    command = ["llama-server"]
    command += _options(
        model=replica.weights,
        alias=replica.serving.model_id,
        host=replica.socket,
        ctx_size=replica.serving.context_length or 0,  # 0 is the model's own
        parallel=1,
        no_kv_unified=True,
        no_context_shift=True,
        metrics=True,
        jinja=True,
        offline=True,
    )
    secrets = {"LLAMA_API_KEY": replica.key}
    return Server(command, ["llama-server", "--version"], secret_variables=secrets, uses_socket=True)


def scripted(replica: Replica) -> Server:
    command = [
        replica.python,
        "-m",
        "hpcbench.runtime.serving.scripted.server",
        str(replica.weights),
        replica.bind,
        str(replica.port),
    ]
    for name, path in replica.implementations.items():
        command += [name, str(path)]
    return Server(command, ["echo", "scripted replies, not a language model"], {}, {KEY_VARIABLE: replica.key})


ENGINES: dict[Engine, Callable[[Replica], Server]] = {
    Engine.VLLM: vllm,
    Engine.SGLANG: sglang,
    Engine.LLAMACPP: llamacpp,
    Engine.SCRIPTED: scripted,
}


def server_of(engine: Engine, replica: Replica) -> Server:
    """Return how a built-in engine, or an extension's, starts this replica."""
    describe = ENGINES.get(engine) or find_extension(ExtensionPoint.ENGINE, engine).load()
    return describe(replica)
