"""What a model server says of itself, on routes that cost no tokens. Each kind of server has its own."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any
from urllib.parse import quote, urlsplit

from hpcbench.core.settings import Conditions
from hpcbench.core.terms import Engine
from hpcbench.optimizers.meter.apis import Json, join_url
from hpcbench.runtime.serving.probing.probes import LOOKUP_TRIES, ServerProber

# Where an entry of /v1/models may give the window. The first that is there counts.
WINDOW_FIELDS = (
    ("max_model_len",),  # vLLM, SGLang
    ("meta", "n_ctx"),  # llama.cpp
    ("top_provider", "context_length"),  # OpenRouter
    ("context_length",),
    ("context_window",),
    ("max_context_length",),
    ("max_input_tokens",),  # Anthropic
)
LLAMACPP_DEFAULT_SLOTS = 4  # which share one window. No route tells them from four that have a window each.


class ServerKind(StrEnum):
    VLLM = "vllm"
    SGLANG = "sglang"
    LLAMACPP = "llamacpp"
    OLLAMA = "ollama"
    LM_STUDIO = "lmstudio"


@dataclass(frozen=True)
class ServerDescription:
    """What a server has told of itself. None means that it has not told."""

    kind: ServerKind | None = None
    window: int | None = None  # the tokens that one conversation may hold
    model_window: int | None = None  # the model's own, on a server that loads it with less unless told otherwise
    slots: int | None = None  # how many requests it works on at once, each with the whole window
    parameters: tuple[str, ...] | None = None  # the request fields that it heeds, where it lists them


def describe(prober: ServerProber, conditions: Conditions) -> ServerDescription:
    """Ask the server about itself. Call this after a completion, since Ollama and LM Studio load a model late."""
    model_id = str(conditions.model_id)
    entry = _entry(listed_models(prober), "id", model_id)
    if not entry and prober.api.name == "messages":  # Anthropic lists one page, and no aliases
        entry = prober.look_up(join_url(prober.url, f"/models/{quote(model_id, safe='')}"))
    kinds = {kind.value: kind for kind in ServerKind}
    parameters = entry.get("supported_parameters")
    found = ServerDescription(
        kind=kinds.get(str(conditions.engine)) or kinds.get(str(entry.get("owned_by"))),
        window=_listed_window(entry),
        parameters=tuple(map(str, parameters)) if isinstance(parameters, list) and parameters else None,
    )
    if found.kind is ServerKind.LLAMACPP:
        return _llamacpp(prober, conditions) or replace(found, slots=1)
    if found.window or found.kind in (ServerKind.VLLM, ServerKind.SGLANG):
        return found
    return _ollama(prober, model_id) or _llamacpp(prober, conditions) or _lm_studio(prober, model_id) or found


def listed_models(prober: ServerProber, tries: int = LOOKUP_TRIES) -> list[Json]:
    return _objects(prober.look_up(join_url(prober.url, "/models"), tries=tries).get("data"))


def beside_v1(base_url: str, route: str) -> str:
    """Return the address of a route such as /props, which a server has beside /v1."""
    parts = urlsplit(base_url)
    return parts._replace(path=parts.path.rstrip("/").removesuffix("/v1") + route).geturl()


def _listed_window(entry: Json) -> int | None:
    for path in WINDOW_FIELDS:
        if window := _count(entry, *path):
            return window
    return None


def _llamacpp(prober: ServerProber, conditions: Conditions) -> ServerDescription | None:
    properties = prober.look_up(beside_v1(prober.url, "/props"))
    window = _count(properties, "default_generation_settings", "n_ctx")
    slots = _count(properties, "total_slots")
    if window is None:
        return None
    if conditions.engine is Engine.LLAMACPP:
        may_share = bool({"-kvu", "--kv-unified"} & set(conditions.engine_args))
    else:
        may_share = slots == LLAMACPP_DEFAULT_SLOTS
    return ServerDescription(ServerKind.LLAMACPP, window, slots=1 if may_share else slots)


def _ollama(prober: ServerProber, model_id: str) -> ServerDescription | None:
    """/api/ps has the window that the model was loaded with. It does not list a model of Ollama's cloud."""
    loaded = prober.look_up(beside_v1(prober.url, "/api/ps")).get("models")
    if not isinstance(loaded, list):
        return None
    entry = _entry(_objects(loaded), "name", model_id) or _entry(_objects(loaded), "name", f"{model_id}:latest")
    shown = prober.look_up(beside_v1(prober.url, "/api/show"), {"model": model_id})
    architecture = _at(shown, "model_info", "general.architecture")
    return ServerDescription(
        ServerKind.OLLAMA,
        window=_count(entry, "context_length"),
        model_window=_count(shown, "model_info", f"{architecture}.context_length"),
        slots=1 if entry else None,  # its default, and no route tells of another
    )


def _lm_studio(prober: ServerProber, model_id: str) -> ServerDescription | None:
    entry = _entry(_objects(prober.look_up(beside_v1(prober.url, "/api/v0/models")).get("data")), "id", model_id)
    window = _count(entry, "loaded_context_length")
    return ServerDescription(ServerKind.LM_STUDIO, window, _count(entry, "max_context_length")) if window else None


def _objects(value: Any) -> list[Json]:
    """Return the objects in what should be a JSON list."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _entry(entries: list[Json], field: str, name: str) -> Json:
    """Return the entry whose `field` is `name`, in any case, or an empty one."""
    return next((each for each in entries if str(each.get(field)).lower() == name.lower()), {})


def _at(value: Any, *path: str) -> Any:
    """Return the value at a path of keys in nested objects, or None."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _count(value: Any, *path: str) -> int | None:
    """Return the value at a path of keys, if it is a plausible count."""
    found = _at(value, *path)
    return found if type(found) is int and 0 < found < 2**31 else None
