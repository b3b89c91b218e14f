"""Typed calls of a method of an object that lives in another process.

call = call_of(Node.turn, side, limit_s, "A call")    # mypy checks the arguments against Node.turn
connection.send(call)                                 # the other process answers with call.run(node)
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Concatenate, Generic, ParamSpec, TypeVar

Target = TypeVar("Target")
Result = TypeVar("Result")
Parameters = ParamSpec("Parameters")


@dataclass(frozen=True)
class RemoteCall(Generic[Target, Result]):
    """A call of one method of a Target, which gives a Result. It can be pickled. Make one only with `call_of`."""

    method: str
    arguments: tuple[object, ...]
    keywords: Mapping[str, object]

    def run(self, target: Target) -> Result:
        """Make the call. The target's own method is called, so Target may be an interface that it implements."""
        method: Callable[..., Result] = getattr(target, self.method)
        return method(*self.arguments, **self.keywords)


def call_of(
    method: Callable[Concatenate[Target, Parameters], Result],
    /,
    *arguments: Parameters.args,
    **keywords: Parameters.kwargs,
) -> RemoteCall[Target, Result]:
    """Return the call of this method, given as Class.method, with these arguments."""
    return RemoteCall(method.__name__, arguments, keywords)
