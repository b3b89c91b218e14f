"""Finding the functions that a C, C++, CUDA or HIP source defines, without compiling it.

The parser is tree-sitter with its CUDA grammar, which takes C and C++ too. It skips what it cannot parse, so any
text gives an answer. It expands no macro: a function or a namespace that a macro opens is not seen.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

GRAMMAR = Language(tree_sitter_cuda.language())
COMMENT_OR_LITERAL = re.compile(r"""//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""", re.DOTALL)
DIRECTIVE = re.compile(r"^[ \t]*#(?:.*\\\r?\n)*.*", re.MULTILINE)
PLAIN_NAME = re.compile(r"\w+$")  # as `run` in `Model::run`. An operator or a specialization has none
DEEPEST_SCOPE = 40  # of nested blocks of declarations. No real source has more, and Python's stack is finite
# The nodes whose children may be definitions at the same scope. The parser puts what it could not place under ERROR.
TRANSPARENT = ("translation_unit", "declaration_list", "linkage_specification", "template_declaration", "ERROR")
SPECIFIERS = {"static", "extern", "inline", "__inline", "__inline__", "constexpr", "consteval"}
SPECIFIERS |= {"__global__", "__device__", "__host__", "__forceinline__"}


@dataclass(frozen=True)
class CppParameter:
    name: str  # empty if it has none
    type: str  # the declaration without the name, such as `const float *` or `int [4]`
    declaration: str  # as written, with any default value


@dataclass(frozen=True)
class CppFunction:
    name: str
    namespaces: tuple[str, ...]  # from the outermost. An unnamed one is ""
    return_type: str  # a trailing one stands in place of `auto`
    parameters: tuple[CppParameter, ...]
    specifiers: frozenset[str]  # such as static, inline and __global__
    template_parameters: tuple[str, ...] | None  # their names. None if it is no template
    exception_spec: str  # such as `noexcept`, or empty
    body: str  # between the braces, without comments

    @property
    def qualified_name(self) -> str:
        return "::".join(name for name in (*self.namespaces, self.name) if name)


def without_comments(source: str) -> str:
    """Replace each comment with a space. A comment's mark within a string stays."""
    return COMMENT_OR_LITERAL.sub(lambda found: " " if found[0].startswith("/") else found[0], source)


def find_functions(source: str) -> list[CppFunction]:
    """Return the functions that are defined outside any class, in order, from every branch of an `#if`."""
    definitions = (found for found in _declarations(_parse(source)) if found[0].type == "function_definition")
    functions = (_function(node, namespaces) for node, namespaces in definitions)
    return [function for function in functions if function]


def function_names(code: str) -> set[str]:
    """Return the plain name of every function that has a body in this code, methods included."""
    names = set()
    waiting = [_parse(code)]
    while waiting:
        node = waiting.pop()
        if node.type == "function_definition":
            chain = _declarators(node)
            if any(each.type == "function_declarator" for each in chain):
                names.update(PLAIN_NAME.findall(_text(chain[-1])))
        if node.type != "compound_statement":
            waiting += node.named_children
    return names


def find_type_aliases(source: str) -> dict[str, str]:
    """Return the type that each `using` or `typedef` outside a class or a function stands for, by its name."""
    aliases = {}
    for node, _ in _declarations(_parse(source)):
        if node.type == "alias_declaration":
            aliases[_field_text(node, "name")] = _field_text(node, "type")
        elif node.type == "type_definition":
            for declarator in node.children_by_field_name("declarator"):
                if declarator.type in ("type_identifier", "primitive_type"):  # not a pointer, an array or a function
                    aliases[_text(declarator)] = _qualified_type(node)
    return aliases


def _parse(source: str) -> Node:
    # A directive in the middle of a declaration is beyond the grammar, so all of them are left out.
    code = DIRECTIVE.sub("", without_comments(source))
    return Parser(GRAMMAR).parse(code.encode(errors="replace")).root_node


def _declarations(
    node: Node, namespaces: tuple[str, ...] = (), depth: int = 0
) -> Iterator[tuple[Node, tuple[str, ...]]]:
    """Yield each node outside a class or a function, with the namespaces that hold it."""
    if depth > DEEPEST_SCOPE:
        return
    if node.type == "namespace_definition":
        body = node.child_by_field_name("body")
        if body:
            inner = (*namespaces, *_field_text(node, "name").replace(" ", "").split("::"))
            yield from _declarations(body, inner, depth + 1)
    elif node.type in TRANSPARENT:
        for child in node.named_children:
            yield from _declarations(child, namespaces, depth + 1)
    else:
        yield node, namespaces


def _function(definition: Node, namespaces: tuple[str, ...]) -> CppFunction | None:
    """Return None for what is no plain function: a method, an operator, a specialization or a macro's block."""
    chain = _declarators(definition)
    body = definition.child_by_field_name("body")
    if len(chain) < 2 or not body or not definition.child_by_field_name("type"):
        return None
    *indirections, signature, name = chain
    parameter_list = signature.child_by_field_name("parameters")
    if name.type != "identifier" or not parameter_list:
        return None

    after_parameters = {child.type: child for child in signature.children}
    if "trailing_return_type" in after_parameters:
        return_type = _text(after_parameters["trailing_return_type"]).removeprefix("->").strip()
    else:
        marks = "".join(_text(each.children[0]) for each in indirections)  # each is * or &
        return_type = f"{_qualified_type(definition)} {marks}".strip()
    exception_spec = after_parameters.get("noexcept") or after_parameters.get("throw_specifier")
    return CppFunction(
        name=_text(name),
        namespaces=namespaces,
        return_type=return_type,
        parameters=tuple(_parameters(parameter_list)),
        specifiers=frozenset(SPECIFIERS.intersection(map(_text, definition.children))),
        template_parameters=_template_parameters(definition),
        exception_spec=_text(exception_spec),
        body=_text(body).removeprefix("{").removesuffix("}"),
    )


def _declarators(declaration: Node) -> list[Node]:
    """Return the nested declarators from the outermost. The last is the declared name, if there is one."""
    chain = []
    node = declaration.child_by_field_name("declarator")
    while node:
        chain.append(node)
        inner = node.child_by_field_name("declarator")
        if inner is None and node.type.endswith("_declarator"):  # the grammar gives some of them no such field
            parts = (child for child in node.named_children if child.type.endswith(("identifier", "_declarator")))
            inner = None if node.type.startswith("abstract_") else next(parts, None)
        node = inner
    return [each for each in chain if each.type != "attributed_declarator"]


def _parameters(parameter_list: Node) -> list[CppParameter]:
    between_commas: list[list[Node]] = [[]]
    for node in parameter_list.children[1:-1]:
        if node.type == ",":
            between_commas.append([])
        else:
            between_commas[-1].append(node)
    parameters = [_parameter(nodes) for nodes in between_commas if nodes]
    return [parameter for parameter in parameters if parameter.declaration != "void"]


def _parameter(nodes: list[Node]) -> CppParameter:
    """Read one parameter from its declaration, and from any words beside it that the parser could not place."""
    parent = nodes[0].parent or nodes[0]

    def text(start: int, end: int) -> str:
        return (parent.text or b"")[start - parent.start_byte : end - parent.start_byte].decode(errors="replace")

    start = nodes[0].start_byte
    equals_signs = [child.start_byte for node in nodes for child in node.children if child.type == "="]
    end = min(equals_signs, default=nodes[-1].end_byte)  # before any default value
    declaration = text(start, nodes[-1].end_byte)

    # In `float *RESTRICT x`, with a macro, either word may be taken for the name. The last one is it.
    words = [last for node in nodes for last in _declarators(node)[-1:]]
    words += [word for node in nodes for word in _unplaced_words(node)]
    names = [word for word in words if word.type == "identifier" and word.end_byte <= end]
    if not names:
        return CppParameter(name="", type=text(start, end).strip(), declaration=declaration)
    name = max(names, key=lambda word: word.start_byte)
    without_name = text(start, name.start_byte) + text(name.end_byte, end)
    return CppParameter(name=_text(name), type=without_name.strip(), declaration=declaration)


def _unplaced_words(node: Node) -> list[Node]:
    errors = [each for each in (node, *node.children) if each.type == "ERROR"]
    return [word for error in errors for word in error.children]


def _template_parameters(definition: Node) -> tuple[str, ...] | None:
    template = definition.parent
    if template is None or template.type != "template_declaration":
        return None
    listed = template.child_by_field_name("parameters")
    return tuple(map(_template_parameter_name, listed.named_children if listed else ()))


def _template_parameter_name(node: Node) -> str:
    """Return `T` of `class T = float`, and `N` of `int N`."""
    if "type_parameter" not in node.type:
        return _parameter([node]).name or _text(node)
    names = (child for child in node.named_children if child.type == "type_identifier")
    return _text(next(names, node))


def _qualified_type(declaration: Node) -> str:
    """Return a declaration's type with its `const` or `volatile`, and without what its declarator adds."""
    qualifiers = [_text(child) for child in declaration.children if _text(child) in ("const", "volatile")]
    return " ".join([*qualifiers, _field_text(declaration, "type")])


def _field_text(node: Node, field: str) -> str:
    return _text(node.child_by_field_name(field))


def _text(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""
