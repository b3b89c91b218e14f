"""Generated code and text come from template files, in which `$name` stands for a value."""

from pathlib import Path
from string import Template


def fill(module: str, name: str, /, **values: object) -> str:
    """Fill in templates/<name>.template beside `module`, which is a `__file__`. A missing value is an error."""
    file = Path(module).with_name("templates") / f"{name}.template"
    return Template(file.read_text(encoding="utf-8")).substitute(values)
