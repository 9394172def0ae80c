"""Turns plain `use` lines into sites whose pick sends the same prompts. It only inserts text."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ctxopt_parser.agentscript import tree
from ctxopt_parser.agentscript.program import Program
from ctxopt_parser.agentscript.source import Source
from ctxopt_parser.agentscript.splicing import Edit, rewrite

_WORD = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_READ_AS_EMPTY = re.compile(r"""empty\b|(["'])empty\1""")
_INDENT = re.compile(r"^(\t| {2,8})(?=\S)", re.MULTILINE)
_SWALLOWED = ("selected", "max", "and", "or")  # as a name, by the candidate above


@dataclass(frozen=True, slots=True, eq=False, repr=False)  # each would print its whole agent
class PlainUse:
    node: tree.Use
    agent: tree.Agent
    function: tree.Function | None  # None: above the functions
    source: Source
    position: int  # among the items of a prompt, which is what the model sees in place of a missing label
    seen: bool  # whether a `generate` stands where it could see it

    @property
    def label(self) -> str:
        return self.node.label.text if self.node.label else str(self.position)

    @property
    def present(self) -> str:
        """The name that its present form gets as a candidate."""
        return f"max_{_spelt(int(self.node.budget.size))}" if self.node.budget else "whole"

    def part(self, field: str | None) -> tuple[tree.Expr, str] | None:
        """The value, or one of its fields, as a tree and as code. None if no candidate can say that."""
        value = self.node.value
        if field is not None and not _WORD.fullmatch(field):
            return None
        if field is not None and isinstance(value, tree.Object):
            value, field = {entry.key: entry.value for entry in value.entries}[field], None
        code = self.source.text[value.span.start : value.span.end]
        if _READ_AS_EMPTY.match(code):
            return None
        return (value, code) if field is None else (tree.Member(value.span, value, field), f"{code}.{field}")


class Form(NamedTuple):
    """A candidate to set beside the present one."""

    field: str | None = None  # None: the value itself
    limit: int | None = None  # characters
    first: int | None = None  # only so many items, which a line above the site takes from the list


EMPTY = Form("")  # `none: empty`


def plain_uses(program: Program) -> list[PlainUse]:
    found = []
    for agent in program.agents:
        source, shown = program.source(agent.path), sum(map(_is_item, agent.header))
        for node, position, seen in _places(agent.header, 0, _asks(agent)):
            found.append(PlainUse(node, agent, None, source, position, seen))
        for function in agent.functions:
            for node, position, seen in _places(function.body, shown):
                found.append(PlainUse(node, agent, function, source, position, seen))
    return found


def open_sites(program: Program, forms: Mapping[PlainUse, Sequence[Form]]) -> dict[Path, str]:
    """The new text of each file that changes. A site gets its present form, then those given."""
    edits: dict[Path, list[Edit]] = defaultdict(list)
    intent = {}
    indents = {path: _INDENT.search(text) for path, text in program.sources.items()}
    taken = {word for text in program.sources.values() for word in _WORD.findall(text)}
    item = _unused("item", {line.name for line in program.imports} | {a.name for a in program.agents})
    for use, others in forms.items():
        site, lines, loops = _site(use, others, taken, item)
        indent, start = indents[use.source.path], use.node.span.start
        above = "".join(code + use.source.newline_at(start) for _, code in loops)
        edits[use.source.path] += [
            Edit(start, start, above),
            *_edits(use, lines, indent[0] if indent else "    "),
        ]
        intent[id(use.node)] = [*(loop for loop, _ in loops), site]
    return {path: rewrite(program.source(path), program.files[path], edits[path], intent) for path in edits}


def _places(
    body: tree.Block, position: int, asks_later: bool = False
) -> Iterator[tuple[tree.Use, int, bool]]:
    last_asking = len(body) if asks_later else max((i for i, s in enumerate(body) if _asks(s)), default=0)
    for index, statement in enumerate(body):
        if isinstance(statement, tree.Use):
            yield statement, position, index < last_asking
        for block in _blocks(statement):
            yield from _places(block, position)
        position += _is_item(statement)


def _blocks(node: tree.Node) -> Iterator[tree.Block]:
    """The outermost blocks in a statement, those of a `parallel for` in one of its expressions included."""
    for child in tree.children(node):
        if not isinstance(child, tree.Statement):
            yield from _blocks(child)
    if isinstance(node, tree.If | tree.For | tree.ParallelFor | tree.Loop | tree.Repeat):
        yield node.body
    if isinstance(node, tree.If) and node.otherwise:
        yield node.otherwise


def _asks(node: tree.Node) -> bool:
    return any(isinstance(inner, tree.Generate) for inner in tree.walk(node))


def _is_item(node: tree.Statement) -> bool:
    return isinstance(node, tree.Use) or (isinstance(node, tree.OneOf) and node.pick.value is not None)


def _site(
    use: PlainUse, others: Sequence[Form], taken: set[str], item: str
) -> tuple[tree.OneOf, list[str], list[tuple[tree.Assign, str]]]:
    """The site's tree, the code of each candidate but the first, and the lines that go above it."""
    node, span = use.node, use.node.span
    variants = {use.present: tree.Variant(span, use.present, node.value, node.budget, span)}
    lines, loops = [], []
    for field, limit, first in others:
        if field == EMPTY.field:
            variants["none"] = tree.Variant(span, "none", None, None, None)
            lines.append("none: empty")
            continue
        part = use.part(field)
        assert part is not None
        (value, code), name = part, field or (f"max_{_spelt(limit)}" if limit else "whole")
        if first:
            # An index would fail on a shorter list, and a `use` cannot hold a loop.
            name = f"first_{first}"
            taken.add(variable := _unused(f"{_WORD.findall(code)[-1]}_{name}", taken))
            loop = tree.ParallelFor(span, item, value, first, (tree.Evaluate(span, tree.Name(span, item)),))
            line = f"{variable} = parallel for {item} in {code} max {first} {{ {item} }}"
            value, code = tree.Name(span, variable), variable
            loops.append((tree.Assign(span, value, "=", loop), line))
        elif field and limit and name in variants:
            name += f"_{_spelt(limit)}"
        name, budget = _unused(name, (*variants, *_SWALLOWED, "none")), None
        if limit:
            budget = tree.Budget(span, limit, "") if limit % 1000 else tree.Budget(span, limit // 1000, "k")
        variants[name] = tree.Variant(span, name, value, budget, None)
        lines.append(f"{name}: {code}" + (f" max {_spelt(limit)}" if limit else ""))
    return tree.OneOf(span, tuple(variants.values()), tree.Label(span, use.label), use.present), lines, loops


def _unused(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _spelt(limit: int) -> str:
    """Never a fraction of `k`, which is read as a float: `8.2k` is 8,199."""
    return str(limit) if limit % 1000 or not limit else f"{limit // 1000}k"


def _edits(use: PlainUse, lines: Sequence[str], indent: str) -> list[Edit]:
    node, source = use.node, use.source
    newline = source.newline_at(node.span.start)
    inner = newline + indent
    closing = " selected" + "".join(inner + line for line in lines) + newline + "}"
    start, end = node.span.start + len("use"), (node.budget or node.value).span.end
    if node.label is None:
        closing += f' as "{use.label}"'
        after = source.text[end : source.line_end(end)].strip()
        if after and not after.startswith(("}", "//")):
            closing += newline  # nothing else may follow a label
    return [Edit(start, start, f" one of {{{inner}{use.present}:"), Edit(end, end, closing)]
