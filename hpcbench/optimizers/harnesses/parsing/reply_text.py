"""The parts of a reply's text: what is left without the reasoning, and the fenced blocks.

A reply can be any text of any size, so this module and those that build on it read in linear time.
"""

import re
import textwrap
from dataclasses import dataclass

REASONING_TAG = re.compile(  # unless a sentence quotes it between backticks
    r"(?<![ (]`)(?:(?P<opens><(?:seed:)?think(?:ing)?>|\[THINK\]|<\|channel\|>analysis<\|message\|>)"
    r"|</(?:seed:)?think(?:ing)?>|\[/THINK\]|(?P<ends_message><\|end\|>))"
)
OPENING_FENCE = re.compile(r"(?:^[^`]*+|^(?=~))(`{3,}+|~{3,}+)[ \t]*+([\w+#-]*+)[^`]*+$")
FENCE_WITH_TAG = re.compile(r"`{3,}+[\w+#-]++")


@dataclass(frozen=True)
class Block:
    tag: str  # the word after the opening fence, in lower case
    code: str
    closed: bool


def without_reasoning(reply: str) -> str:
    """Drop the reasoning that a server left in the text.

    Some chat templates open the reasoning in the prompt, so all that precedes a lone closing tag is reasoning.
    """
    kept: list[str] = []
    position = 0
    is_inside = False
    for tag in REASONING_TAG.finditer(reply):
        if tag["opens"]:
            if not is_inside:
                kept.append(reply[position : tag.start()])
            is_inside = True
        elif is_inside:
            position = tag.end()
            is_inside = False
        elif not tag["ends_message"]:
            kept = []
            position = tag.end()
    if not is_inside:
        kept.append(reply[position:])
    return "\n".join(kept)


def split_fences(text: str) -> tuple[list[Block], str]:
    """Return the fenced blocks, and the text outside them. A fence may share its line with prose or with code."""
    blocks: list[Block] = []
    outside: list[str] = []
    inside: list[str] = []
    fence = tag = ""
    for line in text.replace("\r\n", "\n").split("\n"):
        bare = line.strip()
        if fence and (bare.startswith(fence) or bare.endswith(fence) or FENCE_WITH_TAG.fullmatch(bare)):
            if not bare.startswith(fence[0]):
                inside.append(line.rstrip().rstrip(fence[0]).rstrip())
            blocks.append(Block(tag, textwrap.dedent("\n".join(inside)), closed=True))
            fence = ""
            inside = []
            if not FENCE_WITH_TAG.fullmatch(bare):  # with a tag, it also opens the next block
                continue
        if fence:
            inside.append(line)
        elif opening := OPENING_FENCE.match(bare):
            fence = opening[1]
            tag = opening[2].lower()
        else:
            outside.append(line)
    if fence:
        blocks.append(Block(tag, textwrap.dedent("\n".join(inside)), closed=False))
    return blocks, "\n".join(outside)
