"""Finding the conditions that a model's chat template drops, by having the server make prompts with and without."""

from hpcbench.core.errors import UserError
from hpcbench.core.settings import Conditions
from hpcbench.optimizers.meter.apis import APIS, Json
from hpcbench.runtime.serving.probing.acceptance import TOOL
from hpcbench.runtime.serving.probing.descriptions import ServerKind, beside_v1
from hpcbench.runtime.serving.probing.limits import QUESTION
from hpcbench.runtime.serving.probing.probes import ServerProber
from hpcbench.runtime.serving.probing.reasoning import fields_to_try

CHAT = APIS["chat"]
# The route that gives a chat request's prompt without running the model, and the field of its answer that holds it.
RENDERERS = {
    ServerKind.LLAMACPP: ("/apply-template", "prompt"),
    ServerKind.VLLM: ("/v1/chat/completions/render", "token_ids"),
}


def check_template(prober: ServerProber, kind: ServerKind | None, conditions: Conditions) -> None:
    """Raise UserError if the setup's tools, or its level of reasoning, leave the prompt as it is."""
    if kind not in RENDERERS:
        return
    route, field = RENDERERS[kind]

    def prompt(fields: Json) -> object:
        request = {"model": conditions.model_id, **CHAT.question(QUESTION), **fields}
        return prober.look_up(beside_v1(prober.url, route), request).get(field)

    def same_prompt(fields: Json, other_fields: Json) -> bool:
        own = prompt(fields)
        return own is not None and own == prompt(other_fields)

    def level(effort: str) -> Json:
        return fields_to_try(kind, "chat", effort)[0] or CHAT.reasoning(effort)

    if conditions.reply == "tools" and same_prompt({"tools": [CHAT.tool(TOOL)]}, {}):
        raise UserError(
            "reply=tools cannot work, since this model's chat template does not show it the tools."
            " Set REPLY=code_block, or give the server a template that has tools."
        )
    effort = conditions.reasoning_effort
    if effort == "high" and same_prompt(level("high"), level("none")):
        raise UserError(
            "reasoning_effort=high would have no effect, since this model's chat template does not read it."
            " Unset REASONING_EFFORT."
        )
    if effort and effort not in ("none", "high") and same_prompt(level(effort), level("high")):
        raise UserError(
            f"reasoning_effort={effort} would have no effect, since this model's chat template has no levels."
            " Unset REASONING_EFFORT. For a model that can switch its reasoning, none is off and high is on."
        )
