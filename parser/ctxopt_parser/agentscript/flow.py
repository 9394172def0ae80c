"""Where a value comes from, as far as the source shows, and what each `generate` can see.

Order is ignored: a variable may hold anything that its function ever gives it. So a flow may be found
that no run has, but none is missed.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, TypeAlias

from ctxopt_parser.agentscript import tree
from ctxopt_parser.agentscript.program import Program

_DEEPEST = 3  # fields, one inside another, that are told apart
_READING = ("query", "read", "list", "run", "get")


class Origin(IntEnum):
    FIXED = 0
    OUTSIDE = 1  # a tool, a memory or a model, whatever the input
    DERIVED = 2  # from the input, through one of those or a condition
    INPUT = 3  # the input's own words


class Value(NamedTuple):
    """An expression, in its function. A variable is known by that function and its name."""

    function: tree.Function | None  # None: above the functions
    node: tree.Expr


@dataclass(frozen=True, slots=True, eq=False)
class Prompt:
    """A `generate`, and the lines in force there."""

    function: tree.Function | None
    node: tree.Generate
    uses: tuple[tree.Use | tree.OneOf, ...]

    @property
    def values(self) -> list[Value]:
        """The instruction, and all that any candidate shows."""
        shown = [self.node.option("input"), *(value for use in self.uses for value in shown_by(use))]
        return [Value(self.function, node) for node in shown if node]


class _Place(NamedTuple):
    agent: tree.Agent
    function: tree.Function
    uses: tuple[tree.Use | tree.OneOf, ...]  # in force
    conditions: tuple[Value, ...] = ()  # that decide whether it is reached

    def under(self, condition: tree.Expr) -> "_Place":
        return self._replace(conditions=(*self.conditions, Value(self.function, condition)))


_Variable: TypeAlias = tuple[int, str]  # the name "" stands for the function's result
_Step: TypeAlias = tuple[Value, tuple[str, ...], bool]  # the fields wanted of it; whether it is copied


def shown_by(use: tree.Use | tree.OneOf) -> list[tree.Expr]:
    return [use.value] if isinstance(use, tree.Use) else [v.value for v in use.variants if v.value]


def root(node: tree.Node) -> str:
    """The variable at the start of `a.b[0].c`; "" for any other expression."""
    while isinstance(node, tree.Member | tree.Index):
        node = node.target
    return node.name if isinstance(node, tree.Name) else ""


class Flow:
    def __init__(self, program: Program) -> None:
        main = program.main_agent()
        self.entry = main.function() if main else None
        self.imports = {line.name: line for line in program.imports if line.kind != "agent"}
        self.prompts: dict[int, Prompt] = {}  # by the id() of the `generate`
        self._agents = {agent.name: agent for agent in program.agents}
        self._callees: dict[int, tree.Function] = {}
        self._given: dict[_Variable, list[Value]] = defaultdict(list)
        self._put_in: dict[_Variable, list[Value]] = defaultdict(list)  # by `.add` or to a field
        self._conditions: dict[_Variable, list[Value]] = defaultdict(list)
        self._stored: list[Value] = []  # what tools and memories were handed, and may give back
        for agent in program.agents:
            header = tuple(line for line in agent.header if not isinstance(line, tree.Setting))
            for function in agent.functions:
                self._block(function.body, _Place(agent, function, header), "")
        self._share_parts()

    def definitions(self, function: tree.Function | None, name: str) -> list[Value]:
        """All that is assigned to a variable, or passed as a parameter."""
        return self._given.get((id(function), name), [])

    def is_input(self, function: tree.Function | None, name: str) -> bool:
        return bool(function and function is self.entry and [p.name for p in function.parameters] == [name])

    def origin(self, values: Iterable[Value]) -> Origin:
        """The closest to the input that any of them comes."""
        found, seen = Origin.FIXED, set()
        waiting: list[_Step] = [(value, (), True) for value in values]
        while waiting:
            value, fields, is_copy = waiting.pop()
            function, node = value
            if (key := (id(node), fields, is_copy)) in seen or (found is Origin.DERIVED and not is_copy):
                continue
            seen.add(key)
            if isinstance(node, tree.Name) and self.is_input(function, node.name):
                if is_copy:
                    return Origin.INPUT
                found = Origin.DERIVED
            if isinstance(node, tree.Generate | tree.Call) and id(node) not in self._callees:
                found = max(found, Origin.OUTSIDE)
            waiting += self._sources(value, fields, is_copy)
        return found

    def input_fields(self, values: Iterable[Value]) -> set[str]:
        """The names of the input's fields that they copy, or "" for all of it."""
        found, seen = set(), set()
        waiting: list[_Step] = [(value, (), True) for value in values]
        while waiting:
            value, fields, is_copy = waiting.pop()
            if is_copy and (key := (id(value.node), fields)) not in seen:
                seen.add(key)
                if isinstance(value.node, tree.Name) and self.is_input(value.function, value.node.name):
                    found.add(fields[-1] if fields else "")
                waiting += self._sources(value, fields, is_copy)
        return found

    def _sources(self, value: Value, fields: tuple[str, ...], is_copy: bool) -> Iterator[_Step]:
        function, node = value
        match node:
            case tree.Name():
                yield from self._of_variable((id(function), node.name), fields, is_copy)
            case tree.Member():
                yield Value(function, node.target), (node.name, *fields)[:_DEEPEST], is_copy
            case tree.Object():
                entries = (entry for entry in node.entries if fields[:1] in ((), (entry.key,), ("length",)))
                yield from ((Value(function, entry.value), fields[1:], is_copy) for entry in entries)
            case tree.Index():
                yield Value(function, node.target), (), is_copy
                yield Value(function, node.index), (), False
            case tree.Generate():
                yield from ((part, (), False) for part in self.prompts[id(node)].values)
            case tree.ParallelFor():
                yield from self._of_variable((id(function), str(id(node))), (), is_copy)
                yield Value(function, node.items), (), False
            case tree.Call() if callee := self._callees.get(id(node)):
                yield from self._of_variable((id(callee), ""), fields, is_copy)
            case _:
                is_call = isinstance(node, tree.Call)
                parts = [Value(function, part) for part in tree.children(node) if isinstance(part, tree.Expr)]
                yield from ((part, (), is_copy and not is_call) for part in parts + self._stored * is_call)

    def _of_variable(self, variable: _Variable, fields: tuple[str, ...], is_copy: bool) -> Iterator[_Step]:
        yield from ((value, fields, is_copy) for value in self._given.get(variable, ()))
        yield from ((value, (), is_copy) for value in self._put_in.get(variable, ()))
        yield from ((value, (), False) for value in self._conditions.get(variable, ()))

    def _share_parts(self) -> None:
        """What is put into a list or an object is also in each variable that it came from."""
        for variable, parts in list(self._put_in.items()):
            waiting, seen = [variable], {variable}
            while waiting:
                for function, node in self._given.get(waiting.pop(), ()):
                    if root(node) and (other := (id(function), root(node))) not in seen:
                        seen.add(other)
                        waiting.append(other)
                        self._put_in[other] = [*self._put_in[other], *parts]

    def _block(self, body: tree.Block, place: _Place, result: str | None = None) -> None:
        """`result` names the variable that the block's last expression is given to."""
        for statement in body:
            self._read(statement, place)
            if isinstance(statement, tree.Use | tree.OneOf):
                place = place._replace(uses=(*place.uses, statement))
        if result is not None and body and isinstance(body[-1], tree.Evaluate):
            self._give(place, result, body[-1].value)

    def _read(self, node: tree.Node, place: _Place) -> None:
        for child in tree.children(node):
            if not isinstance(child, tree.Statement):
                self._read(child, place)
        match node:
            case tree.Assign(target=target, operator=operator, value=value):
                value = value if operator == "=" else tree.Binary(node.span, target, operator[0], value)
                self._give(place, root(target), value, as_part=isinstance(target, tree.Member))
            case tree.Return():
                self._give(place, "", node.value)
            case tree.Generate():
                self.prompts[id(node)] = Prompt(place.function, node, place.uses)
            case tree.Call():
                self._call(node, place)
            case tree.If():
                self._block(node.body, place.under(node.condition))
                self._block(node.otherwise or (), place.under(node.condition))
            case tree.For() | tree.ParallelFor():
                self._give(
                    place, node.variable, tree.Index(node.span, node.items, tree.Number(node.span, "0"))
                )
                self._block(node.body, place.under(node.items), str(id(node)))
            case tree.Loop():
                self._block(node.body, place.under(node.until))
            case tree.Repeat():
                self._block(node.body, place)

    def _give(self, place: _Place, name: str, node: tree.Expr, *, as_part: bool = False) -> None:
        variable = id(place.function), name
        (self._put_in if as_part else self._given)[variable].append(Value(place.function, node))
        self._conditions[variable] += place.conditions

    def _call(self, node: tree.Call, place: _Place) -> None:
        owner, method = root(node.callee), node.callee.name if isinstance(node.callee, tree.Member) else None
        callee = (
            self._agents[owner].function(method) if owner in self._agents else place.agent.function(owner)
        )
        arguments = [Value(place.function, argument) for argument in node.arguments]
        if callee:
            self._callees[id(node)] = callee
            for parameter, argument in zip(callee.parameters, arguments, strict=False):
                self._given[id(callee), parameter.name].append(argument)
        elif owner in self.imports:
            self._stored += arguments * (method not in _READING)
        elif method == "add":
            for argument in arguments:
                self._give(place, owner, argument.node, as_part=True)
