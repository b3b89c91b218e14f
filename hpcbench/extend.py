"""All that an extension may import. docs/extending.md lists the attributes of each that are public."""

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grade, Source
from hpcbench.core.terms import Device, Language, Track
from hpcbench.judge.build.added_language import CompiledLanguage, Function, Parameter
from hpcbench.optimizers.compilers.base import Compiler, Program
from hpcbench.optimizers.task.task import AgentTask, Crashed, Task
from hpcbench.runtime.serving.engine.commands import Replica, Server
from hpcbench.suites.common.interface import Adaptation, Draft, Skipped

__all__ = [
    "Adaptation",
    "AgentTask",
    "CompiledLanguage",
    "Compiler",
    "Crashed",
    "Device",
    "Draft",
    "Function",
    "Grade",
    "Language",
    "Parameter",
    "Program",
    "Replica",
    "Server",
    "Skipped",
    "Source",
    "Task",
    "Track",
    "UserError",
]
