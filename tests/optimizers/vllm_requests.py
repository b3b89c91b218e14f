"""Reads [[api, request], ...] on standard input, and prints what vLLM's own request models say against each.

It runs as a program, with the files of vLLM's wheel on its path. Only the modules that define requests are loaded from
there. The engine that they import, which no validator calls, is replaced by blanks.
"""

import importlib.machinery
import json
import sys
import types
from pathlib import Path
from unittest.mock import MagicMock

LOADED = (
    "vllm.entrypoints.anthropic.protocol",
    "vllm.entrypoints.chat_utils",
    "vllm.entrypoints.openai.chat_completion.protocol",
    "vllm.entrypoints.openai.engine.protocol",
    "vllm.entrypoints.openai.responses.protocol",
    "vllm.envs",
    "vllm.exceptions",
    "vllm.logprobs",
    "vllm.sampling_params",
)
BLANK = ("vllm", "torch", "transformers", "regex")


class Blank(types.ModuleType):
    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        if name == "random_uuid":
            return lambda: "id"
        is_class = name[0].isupper() and name != "LazyLoader"
        return type(name, (), {}) if is_class else MagicMock()


class BlankFinder:
    def find_spec(self, name, path, target=None):
        if name.partition(".")[0] in BLANK and name not in LOADED:
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return Blank(spec.name)

    def exec_module(self, module):
        module.__path__ = [str(Path(sys.argv[1], *module.__name__.split(".")))]


def main():
    sys.path.insert(0, sys.argv[1])
    sys.meta_path.insert(0, BlankFinder())
    import vllm.envs  # noqa: F401
    from vllm.entrypoints.anthropic.protocol import AnthropicCountTokensRequest, AnthropicMessagesRequest
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
    from vllm.entrypoints.openai.responses.protocol import ResponsesRequest

    models = {
        "chat": ChatCompletionRequest,
        "responses": ResponsesRequest,
        "messages": AnthropicMessagesRequest,
        "count": AnthropicCountTokensRequest,
    }
    complaints = []
    for api, request in json.load(sys.stdin):
        try:
            # vLLM skips a field that it does not know. Here that is an error. Dumping checks the lazy lists.
            models[api].model_validate(request, extra="forbid").model_dump(warnings=False)
            complaints.append(None)
        except Exception as error:
            complaints.append(str(error))
    json.dump(complaints, sys.stdout)


if __name__ == "__main__":
    main()
