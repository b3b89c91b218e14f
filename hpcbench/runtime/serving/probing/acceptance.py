"""Finding out whether a server takes the setup's sampling, reasoning and tools, and which of them it does not."""

import json
from dataclasses import dataclass

from hpcbench.core.errors import UserError
from hpcbench.core.server_traits import ServerTraits
from hpcbench.core.settings import Conditions
from hpcbench.core.terms import Engine
from hpcbench.optimizers.meter.apis import Json, ReplyBuilder
from hpcbench.optimizers.meter.request.shaping import reply_limit, small_request
from hpcbench.runtime.serving.probing.descriptions import ServerDescription, ServerKind
from hpcbench.runtime.serving.probing.limits import QUESTION
from hpcbench.runtime.serving.probing.probes import ProbeRefusedError, ServerProber, SlowReplyError

TOOL = {
    "name": "add",
    "description": "Add two integers.",
    "parameters": {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}},
}
# Each with the value that leaves it out of a request. Reasoning comes first, since it decides what sampling is allowed.
UNSET: Json = dict.fromkeys(("reasoning_effort", "temperature", "top_p", "top_k", "seed")) | {"extra_body": {}}
# The settings that a server takes without a word and does not read, by its source.
IGNORED = {
    (ServerKind.OLLAMA, "chat"): ("top_k",),
    (ServerKind.OLLAMA, "responses"): ("top_k", "seed"),
}
# Sampling that users put in `extra_body`. Only the chat API of an open engine reads it, and Ollama's just the last two.
CHAT_SAMPLING = ("min_p", "repetition_penalty", "repeat_penalty", "logit_bias", "frequency_penalty", "presence_penalty")
NOT_ON_OLLAMA = (*CHAT_SAMPLING[:-2], "options", "num_ctx", "chat_template_kwargs")


def check_not_ignored(api: str, found: ServerDescription, conditions: Conditions) -> None:
    """Raise UserError for a setting that this server is known to accept and then ignore."""
    for name in _ignored_settings(api, found, conditions):
        if getattr(conditions, name) is not None:
            raise UserError(
                f"the server would ignore {_spelt(conditions, name)} on the {api} API. Unset {name.upper()}."
            )
    for name in conditions.extra_body:
        lost_on_messages = found.kind and api == "messages" and name in CHAT_SAMPLING
        lost_on_ollama = found.kind is ServerKind.OLLAMA and name in NOT_ON_OLLAMA
        if lost_on_messages or lost_on_ollama:
            raise UserError(f"the server would ignore extra_body's {name} on the {api} API. Remove it from EXTRA_BODY.")


def _ignored_settings(api: str, found: ServerDescription, conditions: Conditions) -> list[str]:
    """Return the settings that this kind of server ignores, and those missing from its own list of parameters."""
    ignored = list(IGNORED.get((found.kind, api), ())) if found.kind else []
    if found.parameters is None:
        return ignored
    ignored += [name for name in ("temperature", "top_p", "top_k", "seed") if name not in found.parameters]
    can_reason = "reasoning" in found.parameters or "reasoning_effort" in found.parameters
    if not can_reason and conditions.reasoning_effort != "none":
        ignored.append("reasoning_effort")
    return ignored


@dataclass(frozen=True)
class ConditionsProbe:
    """A short question, shaped as the meter will shape every request of the setup."""

    prober: ServerProber
    conditions: Conditions
    traits: ServerTraits
    room: int | None  # a small limit that the server takes

    def run(self) -> ReplyBuilder | None:
        """Return the reply, or None if it was slow to come. Raises UserError that names what the server refuses."""
        tools = self.conditions.reply == "tools"
        try:
            reply = self.prober.ask(self._request(self.conditions, self.room, tools))
        except ProbeRefusedError:  # perhaps only for the small limit, as with a thinking budget in extra_body
            return self._run_with_own_limit(tools)
        is_local = self.traits.server in tuple(ServerKind)  # these take any limit, and may be slow
        if self._own_limit is not None and not is_local:
            self._run_with_own_limit(tools)
        return reply

    @property
    def _own_limit(self) -> int | None:
        """The reply limit that the setup's episodes will send, if any."""
        limit = reply_limit(self.prober.api, self.conditions, self.traits)
        if limit and self.traits.limit_shares_window and self.traits.window:
            return min(limit, self.traits.window // 2)  # the meter, too, lowers it to what fits
        return limit

    def _run_with_own_limit(self, tools: bool) -> ReplyBuilder | None:
        try:
            return self._ask(self.conditions, tools)
        except ProbeRefusedError:
            return self._add_one_by_one(tools)

    def _add_one_by_one(self, tools: bool) -> ReplyBuilder | None:
        """Find what the server refuses, by adding the conditions to a bare request one at a time.

        The first that is refused is named in a UserError. If none is, the refusal was a passing one.
        """
        given = [name for name, unset in UNSET.items() if getattr(self.conditions, name) != unset]
        conditions = self.conditions.model_copy(update=UNSET)
        advice = self._advice_on_limit()
        try:
            reply = self._ask(conditions, tools=False)
            for name in given:
                advice = f"the server refuses {_spelt(self.conditions, name)}. Change {name.upper()}, or unset it."
                conditions = conditions.model_copy(update={name: getattr(self.conditions, name)})
                reply = self._ask(conditions, tools=False)
        except ProbeRefusedError as refusal:
            raise UserError(f"{advice} {refusal}") from None
        try:
            return self._ask(conditions, tools=True) if tools else reply
        except ProbeRefusedError as refusal:
            raise UserError(f"{self._advice_on_tools()} {refusal}") from None

    def _advice_on_limit(self) -> str:
        if self._own_limit is None:
            return "the server refuses a request without a reply limit. Set MAX_REPLY_TOKENS."
        return f"the server refuses a reply limit of {self._own_limit:,} tokens. Set a lower MAX_REPLY_TOKENS."

    def _advice_on_tools(self) -> str:
        """Some models reason by default, and on the chat API take tools only if they are told not to."""
        effort = self.conditions.reasoning_effort
        api = self.prober.api.name
        other_efforts = ["none", None] if effort else ["none"]
        if effort != "none" and any(self._takes_tools_at(other) for other in other_efforts):
            reasoning = f"reasoning_effort={effort}" if effort else "the model's default reasoning_effort"
            fix = "Set API=responses, or change REASONING_EFFORT" if api == "chat" else "Change REASONING_EFFORT"
            return f"the server refuses tools together with {reasoning} on the {api} API. {fix}."
        if self.conditions.engine is not Engine.ENDPOINT:
            return "the server refuses tools. Check TOOL_PARSER, or set REPLY=code_block."
        other_api = "try API=responses, " if api == "chat" and not self.traits.server else ""
        return f"the server refuses tools. Use a model and a server that take them, {other_api}or set REPLY=code_block."

    def _takes_tools_at(self, effort: str | None) -> bool:
        try:
            self._ask(self.conditions.model_copy(update={"reasoning_effort": effort}), tools=True)
        except ProbeRefusedError:
            return False
        return True

    def _ask(self, conditions: Conditions, tools: bool) -> ReplyBuilder | None:
        try:
            return self.prober.ask(self._request(conditions, self._own_limit, tools), hurried=True)
        except SlowReplyError:
            return None

    def _request(self, conditions: Conditions, limit: int | None, tools: bool) -> Json:
        api = self.prober.api
        request = small_request(api, QUESTION, limit, conditions, self.traits)
        return request | {"tools": [api.tool(TOOL)]} if tools else request


def _spelt(conditions: Conditions, name: str) -> str:
    """Return a setting as `name=value`, for a message."""
    value = getattr(conditions, name)
    return f"{name}={json.dumps(value)[:200] if isinstance(value, dict) else value}"
