"""Reading a suite's JSON. `where` is a file, with the line if it has a value on each."""

import json
from typing import Any

from hpcbench.core.document import M, unique_keys, validate
from hpcbench.core.errors import UserError, quoted


def parse_json(text: str | bytes, where: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=unique_keys)
    except (ValueError, RecursionError) as error:
        line = f":{error.lineno}" if isinstance(error, json.JSONDecodeError) and error.doc.strip().count("\n") else ""
        why = "it is nested too deeply" if isinstance(error, RecursionError) else getattr(error, "msg", error)
        raise UserError(f"{where}{line}: not valid JSON: {why}.") from None


def as_record(model: type[M], value: Any, where: str) -> M:
    return validate(model, value, lambda keys: f"{where}: {quoted('.'.join(map(str, keys)))[1:-1]}".removesuffix(": "))
