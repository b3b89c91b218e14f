"""The command that starts each engine's server. docs/cluster.md names the versions that these were checked against."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from hpcbench.core.extensions import Point, find_extension
from hpcbench.core.settings import Serving
from hpcbench.core.terms import Engine
from hpcbench.launch.node.board import Rendezvous
from hpcbench.launch.serving.scripted import KEY_VARIABLE


@dataclass(frozen=True, kw_only=True)
class Replica:
    """One stage of one replica, where it runs."""

    serving: Serving
    weights: Path  # for `scripted`, the replies
    implementations: dict[str, Path] = field(default_factory=dict)  # those that scripted replies name
    python: str
    bind: str
    port: int
    internal_port: int  # replicas that share a node must not share this
    scratch: Path
    key: str = field(repr=False)
    stage: int = 0
    first_stage: Rendezvous | None = None


@dataclass(frozen=True)
class Server:
    command: list[str]
    version_command: list[str]
    variables: dict[str, str] = field(default_factory=dict)
    # The key never goes on the command line, which any user of the node can read.
    secret_variables: dict[str, str] = field(default_factory=dict, repr=False)
    secret_files: dict[Path, str] = field(default_factory=dict, repr=False)


def _options(**options: object) -> list[str]:
    """`--a-b value`, or a bare `--a-b` for True. None and False are left out."""
    words = []
    for name, value in options.items():
        if value is not None and value is not False:
            words += ["--" + name.replace("_", "-")] + ([] if value is True else [str(value)])
    return words


def _package_version(python: str, package: str) -> list[str]:
    return [python, "-c", f"from importlib.metadata import version; print(version({package!r}))"]


def vllm(replica: Replica) -> Server:
    serving, first = replica.serving, replica.first_stage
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
        "VLLM_CACHE_ROOT": str(replica.scratch / "vllm"),
        "VLLM_NO_USAGE_STATS": "1",
    }
    return Server(command, _package_version(replica.python, "vllm"), variables, {"VLLM_API_KEY": replica.key})


def sglang(replica: Replica) -> Server:
    serving, first, config = replica.serving, replica.first_stage, replica.scratch / "sglang.yaml"
    command = [replica.python, "-m", "sglang.launch_server"]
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
    )
    if first:
        command += _options(
            pp_size=serving.pipeline_parallel,
            nnodes=serving.pipeline_parallel,
            node_rank=replica.stage,
            dist_init_addr=f"{first.host}:{first.port}",
        )
    files = {config: json.dumps({"api-key": replica.key})}
    return Server(command, _package_version(replica.python, "sglang"), secret_files=files)


def llamacpp(replica: Replica) -> Server:
    command = ["llama-server"]
    command += _options(
        model=replica.weights,
        alias=replica.serving.model_id,
        host=replica.bind,
        port=replica.port,
        ctx_size=replica.serving.context_length,
        jinja=True,
        offline=True,
    )
    return Server(command, ["llama-server", "--version"], secret_variables={"LLAMA_API_KEY": replica.key})


def scripted(replica: Replica) -> Server:
    command = [
        replica.python,
        "-m",
        "hpcbench.launch.serving.scripted",
        str(replica.weights),
        replica.bind,
        str(replica.port),
    ]
    command += [word for name, path in replica.implementations.items() for word in (name, str(path))]
    return Server(command, ["echo", "scripted replies, not a language model"], {}, {KEY_VARIABLE: replica.key})


ENGINES: dict[Engine, Callable[[Replica], Server]] = {
    Engine.VLLM: vllm,
    Engine.SGLANG: sglang,
    Engine.LLAMACPP: llamacpp,
    Engine.SCRIPTED: scripted,
}


def server_of(engine: Engine, replica: Replica) -> Server:
    return (ENGINES.get(engine) or find_extension(Point.ENGINE, engine).load())(replica)
