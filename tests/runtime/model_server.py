"""A model server for the probes to examine, without a socket. Its options are the ways in which real ones differ."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

import httpx

from hpcbench.optimizers.meter.apis.reply import text_of

LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


@dataclass
class ModelServer:
    routes: dict = field(default_factory=dict)  # the answer of each other route, or a function of the request's body
    reads: tuple = LIMIT_FIELDS  # the limit fields that bind
    refuses: Callable = lambda body: False
    refusal_status: int = 400
    reasons: Callable = lambda body: False
    says: Callable = lambda prompt: "42"
    keeps: int | None = None  # tokens of a prompt
    counts: bool = True
    counts_in_steps_of: int = 1  # output tokens, rounded down
    outage: Callable = lambda number: None  # the response that the request with this number gets instead
    requests: list = field(default_factory=list)
    completions: list = field(default_factory=list)
    output_tokens: int = 0

    def __call__(self, request):
        self.requests.append(request)
        if response := self.outage(len(self.requests)):
            return response
        path, body = request.url.path, json.loads(request.content or "{}")
        if not path.endswith(("/chat/completions", "/messages", "/responses")):
            found = self.routes.get(path)
            answer = found(body) if callable(found) else found
            return httpx.Response(404, text="no such page") if answer is None else httpx.Response(200, json=answer)
        self.completions.append(body)
        if self.refuses(body):
            return httpx.Response(self.refusal_status, json={"error": {"message": "not like that"}})
        return httpx.Response(200, json=self.complete(path, body))

    def complete(self, path, body):
        prompt = text_of((body.get("messages") or body["input"])[0]["content"])
        limit = min((body[name] for name in self.reads if name in body), default=100)
        words = [str(number) for number in range(1, 43)] if "Count" in prompt else self.says(prompt).split()
        text, thought = " ".join(words[:limit]), "Let me see." if self.reasons(body) else ""
        read, written = min(len(prompt.split()), self.keeps or 10**9), len(words[:limit])
        self.output_tokens += written
        written -= written % self.counts_in_steps_of
        usage = {"input_tokens": read, "output_tokens": written}
        if path.endswith("/messages"):
            blocks = [{"type": "thinking", "thinking": thought}, {"type": "text", "text": text}]
            return {"content": blocks, "stop_reason": "end_turn", "usage": usage}
        if path.endswith("/responses"):
            output = [{"type": "message", "content": [{"type": "output_text", "text": text}]}]
            usage["output_tokens_details"] = {"reasoning_tokens": len(thought)}
            return {"status": "completed", "output": output, "usage": usage}
        usage = {"prompt_tokens": read, "completion_tokens": written} if self.counts else None
        message = {"content": text, "reasoning_content": thought}
        return {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}


def listing(**entry):
    return {"/v1/models": {"data": [{"id": "other", "max_model_len": 7}, {"id": "m", **entry}]}}


def vllm(window=32768, prompt=lambda body: [len(str(body))]):
    render = {"/v1/chat/completions/render": lambda body: {"token_ids": prompt(body)}}
    return listing(owned_by="vllm", max_model_len=window) | render


def llamacpp(window=8192, slots=1, prompt=str):
    properties = {"default_generation_settings": {"n_ctx": window}, "total_slots": slots}
    routes = {"/props": properties, "/apply-template": lambda body: {"prompt": prompt(body)}}
    return listing(owned_by="llamacpp", meta={"n_ctx_train": 131072}) | routes


def ollama(window, own=262144):
    loaded = [{"name": "other:7b", "context_length": 7}, {"name": "m:latest", "context_length": window}]
    shown = {"model_info": {"general.architecture": "qwen3", "qwen3.context_length": own}}
    return listing(owned_by="library") | {"/api/ps": {"models": loaded}, "/api/show": shown}


def lm_studio(window):
    entry = {"id": "m", "max_context_length": 131072, "loaded_context_length": window}
    return listing(owned_by="organization_owner") | {"/api/v0/models": {"data": [entry]}}
