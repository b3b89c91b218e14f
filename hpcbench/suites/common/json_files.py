"""Reading a suite's JSON. In each function, `where` names the file, and the line if the file has a value on each."""

import json
from typing import Any

from hpcbench.core.document import Keys, M, unique_keys, validate
from hpcbench.core.errors import UserError, quoted


def parse_json(text: str | bytes, where: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=unique_keys)
    except json.JSONDecodeError as error:
        if "\n" in error.doc.strip():
            where += f":{error.lineno}"
        problem = error.msg
    except ValueError as error:  # a key is repeated, or the bytes are no text
        problem = str(error)
    except RecursionError:
        problem = "it is nested too deeply"
    raise UserError(f"{where}: not valid JSON: {problem}.")


def as_record(model: type[M], value: Any, where: str) -> M:
    def place(keys: Keys) -> str:
        path = quoted(".".join(map(str, keys)))[1:-1]  # shortened and escaped, but without the quotes
        return f"{where}: {path}" if path else where

    return validate(model, value, place)
