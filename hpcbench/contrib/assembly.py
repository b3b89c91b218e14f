"""Handing another compiler's machine code to a judge that builds only C."""

import json


def as_c(assembly: str) -> str:
    """Wrap assembly in a C file that gcc only has to assemble."""
    lines = [".pushsection .text", *assembly.splitlines(), ".popsection"]
    bare = [line.expandtabs(1).strip() for line in lines]
    literals = [json.dumps(f"{line}\n", ensure_ascii=False) for line in bare if line]
    return "__asm__(\n{}\n);\n".format("\n".join(literals))
