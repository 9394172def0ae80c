"""Builds the tree as the parser reduces, and holds the rules that a grammar cannot state."""

import re
from typing import Any, NamedTuple, TypeVar, get_args

from ctxopt_parser.agentscript import tree
from ctxopt_parser.agentscript.locations import resolve
from ctxopt_parser.agentscript.source import Token
from ctxopt_parser.agentscript.tree import Span

T = TypeVar("T")
Parts = list[Any]  # a rule's tokens and built nodes, in order
_TYPES = ("string", "number", "boolean", "json", "list")


class _Braces(NamedTuple):
    """A block or a contract: plain tuples in the tree, but their parent needs to know where they end."""

    span: Span
    items: tuple[Any, ...]


def _span(parts: Parts) -> Span:
    first = parts[0].span
    return Span(first.start, parts[-1].span.end, first.line, first.column)


def _all(kind: type[T], parts: Parts) -> tuple[T, ...]:
    return tuple(part for part in parts if isinstance(part, kind))


def _first(kind: type[T], parts: Parts) -> T | None:
    return next((part for part in parts if isinstance(part, kind)), None)


class Builder:
    """Lark calls the method that is named like the rule."""

    def start(self, parts: Parts) -> tree.File:
        return tree.File(_all(tree.Import, parts), _all(tree.Agent, parts))

    def import_(self, parts: Parts) -> tree.Import:
        _, kind, name, _, uri = parts
        if kind.text not in get_args(tree.ImportKind):
            raise parts[0].source.error(
                kind.span, f"`{kind.text}` is no kind of import. Write llm, tool, memory, file or agent."
            )
        path = parts[0].source.path
        target = resolve(kind.text, uri.value, path)
        return tree.Import(_span(parts), kind.text, name.text, uri.value, uri.span, path, target)

    def agent(self, parts: Parts) -> tree.Agent:
        name = next((t.text for t in _all(Token, parts) if t.type == "WORD"), tree.MAIN_AGENT)
        header = tuple(part for part in parts if isinstance(part, tree.Setting | tree.Use | tree.OneOf))
        main = parts[0].text == "main"
        return tree.Agent(_span(parts), name, main, header, _all(tree.Function, parts), parts[0].source.path)

    def function(self, parts: Parts) -> tree.Function:
        name = next((t.text for t in _all(Token, parts) if t.type == "WORD"), tree.MAIN_FUNC)
        main = parts[0].text == "main"
        return tree.Function(_span(parts), name, main, _all(tree.Parameter, parts), parts[-1].items)

    def parameter(self, parts: Parts) -> tree.Parameter:
        contract = parts[1].items if parts[1:] else None
        for field in contract or ():
            if field.type.span == field.span:
                raise parts[0].source.error(
                    field.span, f"An input field needs a type, as in `{field.name}: string`."
                )
        return tree.Parameter(_span(parts), parts[0].text, contract)

    def block(self, parts: Parts) -> _Braces:
        return _Braces(_span(parts), tuple(parts[1:-1]))

    def setting(self, parts: Parts) -> tree.Setting:
        return tree.Setting(_span(parts), parts[0].text, parts[1])

    def return_(self, parts: Parts) -> tree.Return:
        return tree.Return(_span(parts), parts[1])

    def if_(self, parts: Parts) -> tree.If:
        return tree.If(_span(parts), parts[1], parts[2].items, parts[4].items if parts[3:] else None)

    def for_(self, parts: Parts) -> tree.For:
        _, variable, _, items, _, limit, body = parts
        return tree.For(_span(parts), variable.text, items, int(limit.text), body.items)

    def loop(self, parts: Parts) -> tree.Loop:
        return tree.Loop(_span(parts), parts[2], int(parts[4].text), parts[5].items)

    def repeat(self, parts: Parts) -> tree.Repeat:
        return tree.Repeat(_span(parts), int(parts[2].text), parts[3].items)

    def assign(self, parts: Parts) -> tree.Assign:
        target, operator, value = parts
        if not isinstance(target, tree.Name | tree.Member):
            raise operator.source.error(
                operator.span,
                "Only a name or a member, such as `a.b`, can be assigned. A list grows by `.add(x)`.",
            )
        return tree.Assign(_span(parts), target, operator.text, value)

    def evaluate(self, parts: Parts) -> tree.Evaluate:
        return tree.Evaluate(parts[0].span, parts[0])

    def use(self, parts: Parts) -> tree.Use:
        return tree.Use(_span(parts), parts[1], _first(tree.Budget, parts), _first(tree.Label, parts))

    def site(self, parts: Parts) -> tree.OneOf:
        variants = _all(tree.Variant, parts)
        marked = [variant for variant in variants if variant.marker]
        if marked[1:]:
            raise parts[0].source.error(
                marked[1].marker or marked[1].span,
                f"Both `{marked[0].name}` and `{marked[1].name}` are marked `selected`. Keep one marker.",
            )
        if len(variants) < 2:
            raise parts[0].source.error(
                parts[0].span, "A site needs two candidates or more. Add one, such as `none: empty`."
            )
        return tree.OneOf(_span(parts), variants, parts[-1], marked[0].name if marked else None)

    def variant(self, parts: Parts) -> tree.Variant:
        marker = parts.pop().span if parts[3:] and isinstance(parts[-1], Token) else None
        value = None if isinstance(parts[2], Token) else parts[2]
        return tree.Variant(_span(parts), parts[0].text, value, _first(tree.Budget, parts), marker)

    def label(self, parts: Parts) -> tree.Label:
        return tree.Label(_span(parts), parts[1].value)

    def budget(self, parts: Parts) -> tree.Budget:
        unit = re.sub(r"[\d.]", "", parts[0].text)
        return tree.Budget(parts[0].span, float(parts[0].text.removesuffix(unit)), unit)

    def binary(self, parts: Parts) -> tree.Binary:
        return tree.Binary(_span(parts), parts[0], parts[1].text, parts[2])

    def not_(self, parts: Parts) -> tree.Not:
        return tree.Not(_span(parts), parts[1])

    def string(self, parts: Parts) -> tree.String:
        return tree.String(parts[0].span, parts[0].value)

    def number(self, parts: Parts) -> tree.Number:
        return tree.Number(parts[0].span, parts[0].text)

    def name(self, parts: Parts) -> tree.Name:
        return tree.Name(parts[0].span, parts[0].text)

    def constant(self, parts: Parts) -> tree.Constant:
        return tree.Constant(parts[0].span, {"true": True, "false": False}.get(parts[0].text))

    def list_(self, parts: Parts) -> tree.List:
        return tree.List(_span(parts), tuple(parts[1:-1:2]))

    def object_(self, parts: Parts) -> tree.Object:
        return tree.Object(_span(parts), _all(tree.Entry, parts))

    def generate(self, parts: Parts) -> tree.Generate:
        budgets = _all(tree.Budget, parts)
        if budgets[1:]:
            raise parts[0].source.error(budgets[1].span, "`max_output` is given twice. Keep one.")
        contract = parts[-1].items if isinstance(parts[-1], _Braces) else None
        return tree.Generate(_span(parts), _all(tree.Entry, parts), _first(tree.Budget, parts), contract)

    def max_output(self, parts: Parts) -> Any:
        return parts[2]

    def parallel(self, parts: Parts) -> tree.ParallelFor:
        each = parts[1]
        return tree.ParallelFor(_span(parts), each.variable, each.items, each.limit, each.body)

    def member(self, parts: Parts) -> tree.Member:
        return tree.Member(_span(parts), parts[0], parts[2].text)

    def index(self, parts: Parts) -> tree.Index:
        return tree.Index(_span(parts), parts[0], parts[2])

    def call(self, parts: Parts) -> tree.Call:
        return tree.Call(_span(parts), parts[0], tuple(parts[2:-1:2]))

    def entry(self, parts: Parts) -> tree.Entry:
        return tree.Entry(_span(parts), parts[0].value, parts[2])

    def contract(self, parts: Parts) -> _Braces:
        return _Braces(_span(parts), _all(tree.Field, parts))

    def field(self, parts: Parts) -> tree.Field:
        kind = parts[2] if parts[1:] else tree.Type(parts[0].span, "string")
        return tree.Field(_span(parts), parts[0].text, kind)

    def type_(self, parts: Parts) -> tree.Type:
        name = parts[0].text
        if name not in _TYPES or (parts[1:] and name != "list"):
            raise parts[0].source.error(
                parts[0].span, "Unknown type. Write string, number, boolean, json, list or list[TYPE]."
            )
        return tree.Type(_span(parts), name, _first(tree.Type, parts))
