"""What the built-in loops must change in a reply before they send it back as part of the conversation."""

import json


def parsable(arguments: str) -> str:
    """Return a call's arguments, or `{}` if they are no JSON object.

    Servers parse earlier tool calls again, and refuse the whole conversation if one is broken.
    """
    try:
        return arguments if isinstance(json.loads(arguments), dict) else "{}"
    except (ValueError, RecursionError):
        return "{}"
