"""What the interpreter reports while it runs."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from ctxopt.core.calls import Prompt
from ctxopt.core.jsontext import Json
from ctxopt.runtime.contracts import BrokenContract
from ctxopt.runtime.prompts import Item
from ctxopt.runtime.scopes import Declaration, Scope
from ctxopt_parser.agentscript import tree

# Evaluates an expression that a `use` may hold, at no cost to the run. Raises AgentFailure.
Peek: TypeAlias = Callable[[tree.Expr, Scope], Awaitable[Json]]


@dataclass(slots=True, eq=False)
class Generation:
    """One execution of a `generate`."""

    node: tree.Generate
    scope: Scope
    options: dict[str, Json]  # attempts, temperature, think, strict, debug
    instruction: Json
    items: list[Item]
    prompt: Prompt  # of the latest attempt
    errors: list[str] = field(default_factory=list)  # of the attempts that failed


@dataclass(frozen=True, slots=True)
class Iteration:
    """One iteration of a `parallel for` that has ended."""

    scope: Scope
    input: Json
    result: Json
    error: Exception | None = None


class Observer:
    """Override what you need. Values are the program's own: change none, and copy those you keep."""

    def entered(self, scope: Scope, arguments: list[Json]) -> None:
        """A call begins. `scope` is its outermost one, and `scope.frame` says who called."""

    def returned(self, scope: Scope, arguments: list[Json], result: Json) -> None: ...

    def aborted(self, scope: Scope, arguments: list[Json], error: Exception) -> None:
        """A call ends in an error, in place of `returned`."""

    def declared(self, use: Declaration) -> None: ...

    def assigned(self, scope: Scope, node: tree.Assign, value: Json) -> None: ...

    def iterating(self, scope: Scope, node: tree.For, index: int, total: int) -> None:
        """An iteration of a `for` begins, in `scope`."""

    def joined(self, scope: Scope, node: tree.ParallelFor, done: list[Iteration], seconds: float) -> None:
        """Every iteration of a `parallel for` has succeeded."""

    def join_failed(
        self, scope: Scope, node: tree.ParallelFor, ended: dict[int, Iteration], seconds: float
    ) -> None:
        """In place of `joined`. `ended` has those that were begun, by index."""

    def fetched(
        self, scope: Scope, node: tree.Expr, source: tree.Import, method: str, args: list[Json], result: Json
    ) -> None:
        """A tool or a memory has answered."""

    async def prompting(self, generation: Generation, peek: Peek) -> None:
        """The first attempt is about to be sent. Each item has its `use`, and its value before clipping."""

    def asking(self, generation: Generation) -> None:
        """Any attempt is about to be sent."""

    def replied(self, generation: Generation, reply: str, broken: BrokenContract | None) -> None:
        """The model has answered an attempt."""

    def gave_up(self, generation: Generation, error: Exception) -> None:
        """A `generate` ends in an error, in place of `generated`."""

    def marked(self, generation: Generation, result: Json) -> Json:
        """The value that the program gets. It must equal `result`, but may be a copy that can be followed."""
        return result

    def generated(self, generation: Generation, result: Json) -> None: ...
