"""Edits to a file's text, and the check that they changed nothing but what was intended."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from itertools import zip_longest
from typing import NamedTuple, TypeAlias

from ctxopt_parser.agentscript import tree
from ctxopt_parser.agentscript.parsing import OverLimit, parse
from ctxopt_parser.agentscript.source import START, Source
from ctxopt_parser.errors import RewriteBug, SourceError

Intent: TypeAlias = Mapping[int, Sequence[tree.Node]]  # by the id() of a node, what should stand in its place


class Edit(NamedTuple):
    start: int
    end: int
    text: str = ""


def spliced(text: str, edits: Iterable[Edit]) -> str:
    pieces, done = [], 0
    for edit in sorted(edits):
        pieces += [text[done : edit.start], edit.text]
        done = edit.end
    return "".join([*pieces, text[done:]])


def rewrite(source: Source, file: tree.File, edits: Iterable[Edit], intent: Intent) -> str:
    """The text with the edits made. Raises RewriteBug unless its tree is `file` with the intended changes."""
    text = spliced(source.text, edits)
    try:
        result, _ = parse(Source(source.path, text))
    except OverLimit as error:
        message = f"The change would take this file past a limit. {error.findings[0].message}"
        raise source.error(START, message) from error
    except SourceError as error:
        raise RewriteBug(f"The rewritten text does not parse: {error}") from error
    wanted = outline([*file.imports, *file.agents], intent)
    for expected, found in zip_longest(wanted, outline([*result.imports, *result.agents], {})):
        if expected != found:
            raise RewriteBug(f"The rewritten text of {source.path} has {found} in place of {expected}.")
    return text


def outline(roots: Sequence[tree.Node], intent: Intent) -> Iterator[tuple[object, ...]]:
    """Trees as a flat sequence, which compares without recursion."""
    stack = list(reversed(_replaced(roots, intent)))
    while stack:
        node = stack.pop()
        facts: list[object] = [type(node).__name__]
        below: list[tree.Node] = []
        for name in (field.name for field in fields(node) if field.compare):
            value = getattr(node, name)
            if isinstance(value, tree.Node | tuple):
                nodes = _replaced(value if isinstance(value, tuple) else [value], intent)
                below += nodes
                value = len(nodes)
            facts.append(value)
        yield tuple(facts)
        stack += reversed(below)


def _replaced(nodes: Sequence[tree.Node], intent: Intent) -> list[tree.Node]:
    return [new for node in nodes for new in intent.get(id(node), [node])]
