"""Candidates for a `use` whose values no case has shown."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from ctxopt.agents.loading import agentscript_program
from ctxopt.authoring.candidates import FIRST_ITEMS, SMALLEST, Offer
from ctxopt.core.errors import AgentFailure
from ctxopt.core.jsontext import Json
from ctxopt.core.snapshot import Snapshot
from ctxopt.runtime.expressions import peek
from ctxopt.runtime.interpreter import imported
from ctxopt.runtime.scopes import Frame, Scope, characters
from ctxopt_parser.agentscript import tree
from ctxopt_parser.agentscript.flow import root
from ctxopt_parser.agentscript.uses import Form, PlainUse

FIRST_BUDGET = 1000  # characters, for a value that has none
_ANYTHING = "()"  # stands for a call among the names of variables


class Guesser:
    """Variables are told apart by name alone, in all functions, which can only make it more careful."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._inputs = snapshot.inputs
        program = agentscript_program(snapshot)
        self._agent, self._entry = program.entry_point()
        self._tools = {line.name for line in program.imports if line.kind == "tool"}
        given: dict[str, list[tree.Expr]] = defaultdict(list)  # what is put into each variable
        for node in tree.walk(*program.agents):
            match node:
                case tree.Assign(target=tree.Name(name=name)):
                    given[name].append(node.value)
                case (
                    tree.Assign(target=owner, value=part)
                    | tree.Call(callee=tree.Member(target=owner, name="add"), arguments=(part,))
                ):
                    given[root(owner)].append(tree.List(node.span, (part,)))  # one of its parts
                case tree.For() | tree.ParallelFor():
                    given[node.variable].append(node.items)
        self._results = {name for name, values in given.items() if any(map(self._calls_tool, values))}
        helpers = [f for agent in program.agents for f in agent.functions if f is not self._entry]
        self._holders = self._holders_among(given, {p.name for f in helpers for p in f.parameters})
        files = [line for line in program.imports if line.kind == "file" and line.name not in given]
        self._files = {line.name: imported(line, snapshot.files) for line in files}

    async def constant(self, use: PlainUse) -> list[Json]:
        """Its one value, if it is made of literals and imported files alone."""
        try:
            return [await peek(use.node.value, Scope(Frame(use.agent, self._entry), self._files))]
        except AgentFailure:
            return []

    def offer(self, use: PlainUse, can_loop: bool) -> Offer:
        """Its size is a guess too."""
        present = characters(use.node.budget) or None
        size = present or 2 * FIRST_BUDGET
        if can_loop:
            return Offer([], [Form(None, present, count) for count in FIRST_ITEMS[:2]], size)
        if self._may_be_tool_result(use):  # any budget might leave only {"ok": true}
            return Offer([Form()] if present else [], [], size)
        return Offer([], [Form(None, size // 2)] * (size // 2 >= SMALLEST), size)

    def is_tool_result(self, use: PlainUse) -> bool:
        return isinstance(use.node.value, tree.Name) and use.node.value.name in self._results

    def _may_be_tool_result(self, use: PlainUse) -> bool:
        return bool(self._tools) and not self._holders.isdisjoint(self._origins(use.node.value))

    def _holders_among(self, given: Mapping[str, list[tree.Expr]], passed: set[str]) -> set[str]:
        """The variables that may hold a tool's result, as one of their parts or whole."""
        feeds = defaultdict(set)
        for name, values in given.items():
            for origin in (
                o for value in values if not self._calls_tool(value) for o in self._origins(value)
            ):
                feeds[origin].add(name)
        holders = {_ANYTHING, *passed}
        waiting = list(holders)
        while waiting:
            found = feeds[waiting.pop()] - holders
            holders |= found
            waiting += found
        return holders

    def _origins(self, value: tree.Node) -> Iterator[str]:
        """The variables that a value is taken from. A field of a tool's result is only its content."""
        if isinstance(value, tree.Object | tree.List | tree.Entry):
            for part in tree.children(value):
                yield from self._origins(part)
        elif isinstance(value, tree.Call | tree.ParallelFor) or (
            isinstance(value, tree.Name) and value.name in self._results
        ):
            yield _ANYTHING
        elif name := root(value):
            yield name

    def _calls_tool(self, node: tree.Expr) -> bool:
        return isinstance(node, tree.Call) and root(node.callee) in self._tools

    def is_scalar(self, use: PlainUse) -> bool:
        match use.node.value:
            case tree.Not() | tree.Member(name="length"):
                return True
            case tree.Binary(operator=operator):
                return operator != "+"
            case tree.Member(target=tree.Name(name="input"), name=field):
                span = self._entry.span
                in_entry = use.agent is self._agent and span.start < use.node.span.start < span.end
                return in_entry and self._inputs.get(field) in ("number", "boolean")
        return False
