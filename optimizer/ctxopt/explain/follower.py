"""Follows a case's facts through the interpreter, and leaves a trail."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from ctxopt.core.errors import AgentFailure
from ctxopt.core.jsontext import Json
from ctxopt.core.selection import pick_word
from ctxopt.explain import losses
from ctxopt.explain.facts import Fact, leaves
from ctxopt.explain.losses import Offer, Scene, line_of
from ctxopt.explain.marks import mark, marks
from ctxopt.explain.trail import Origin, Step, Trail
from ctxopt.runtime.clipping import clip
from ctxopt.runtime.observer import Generation, Iteration, Observer, Peek
from ctxopt.runtime.scopes import Declaration, Scope, characters
from ctxopt_parser.agentscript import tree

_REMEMBERED = 10_000  # `use` lines executed between two calls; a loop may run millions
_DISTINCT = 4  # characters, below which a stored text cannot be told for a reply's


class Follower(Observer):
    def __init__(self, facts: list[Fact], names: Mapping[str, str]) -> None:
        """`names` has the short name of each site."""
        self.trail, self._names = Trail(facts), names
        self._steps: dict[Generation, Step] = {}
        self._uses: deque[Declaration] = deque(maxlen=_REMEMBERED)
        self._selected: dict[Fact, Declaration] = {}
        self._short_loops: dict[int, tuple[tree.For | tree.ParallelFor, Scope]] = {}
        self._stored: dict[str, int] = {}  # replies written to memory or a file, where marks cannot follow

    def entered(self, scope: Scope, arguments: list[Json]) -> None:
        if not scope.frame.caller:
            place = line_of(scope.frame, scope.frame.function)
            self.trail.origins.append(Origin("input", "the input", place, 1, list(leaves(arguments))))
            for name, value in scope.variables.items():
                if isinstance(value, str | list | dict):
                    self.trail.origins.append(Origin("file", f"the file `{name}`", place, 1, value))

    def returned(self, scope: Scope, arguments: list[Json], result: Json) -> None:
        if not scope.frame.caller:
            self.trail.result = result

    def declared(self, use: Declaration) -> None:
        self._uses.append(use)

    def iterating(self, scope: Scope, node: tree.For, index: int, total: int) -> None:
        if total > node.limit and scope.parent:
            self._short_loops[id(node)] = node, scope.parent

    def joined(self, scope: Scope, node: tree.ParallelFor, done: list[Iteration], seconds: float) -> None:
        if len(done) == node.limit:
            self._short_loops[id(node)] = node, scope

    def fetched(
        self, scope: Scope, node: tree.Expr, source: tree.Import, method: str, args: list[Json], result: Json
    ) -> None:
        place, before = line_of(scope.frame, node), len(self.trail.steps) + 1
        origin = Origin(
            "tool", f"the result of `{source.name}.{method}`", place, before, list(leaves(result))
        )
        if source.kind == "memory" and method == "add":
            origin = Origin("store", f"the memory `{source.name}`", place, before, args, source.name)
        elif source.kind == "memory":
            origin = replace(origin, kind="query", memory=source.name)
        self.trail.origins.append(origin)
        if method in ("add", "write", "patch"):
            stored = "\n".join(_strings(args))
            for step in self.trail.steps:
                parts = step.reply.values() if isinstance(step.reply, dict) else [step.reply]
                texts = (text for text in _strings(list(parts)) if len(text) >= _DISTINCT)
                self._stored |= {text: step.number for text in texts if text in stored}

    async def prompting(self, generation: Generation, peek: Peek) -> None:
        given = [generation.instruction, *(item.value for item in generation.items)]
        shown = marks(given)
        if self._stored:
            whole = "\n".join(_strings(given))
            shown |= {number for text, number in self._stored.items() if text in whole}
        place = line_of(generation.scope.frame, generation.node)
        prompt = [generation.prompt.system, *(item.kept for item in generation.items), generation.instruction]
        step = Step(len(self.trail.steps) + 1, f"the call at {place}", place, shown, list(leaves(prompt)))
        step.errors = generation.errors
        self.trail.steps.append(step)
        self._steps[generation] = step
        visible = generation.scope.declarations()
        await self._read_others(generation.scope, peek)
        scene = Scene(
            generation, await _offers(visible, self._names, peek), self._selected, await self._skipped(peek)
        )
        step.findings = {fact: losses.findings(fact, scene) for fact in self.trail.facts}

    def marked(self, generation: Generation, result: Json) -> Json:
        step = self._steps.pop(generation)
        step.reply, step.answered = result, True
        return mark(result, step.number)

    async def _read_others(self, scope: Scope, peek: Peek) -> None:
        """Read each `use` that this scope cannot see. One whose scope has ended need not be read again."""
        visible, frame = set(scope.chain()), scope.frame
        live = set(visible)
        while frame.caller:
            live.update(frame.caller.chain())
            frame = frame.caller.frame
        others = [use for use in self._uses if use.scope not in visible]
        self._uses = deque((use for use in self._uses if use.scope in live), _REMEMBERED)
        for use in others:
            value = await _value(use.choice.value, use.scope, peek)
            self._selected |= {fact: use for fact in self.trail.facts if fact.within(value)}

    async def _skipped(self, peek: Peek) -> dict[Fact, str]:
        found = {}
        for node, scope in self._short_loops.values():
            if isinstance(items := await _value(node.items, scope, peek), list):
                how = (
                    f"the loop at {line_of(scope.frame, node)} stops after {node.limit} of {len(items)} items"
                )
                for fact in self.trail.facts:
                    if fact.within(items[node.limit :]) and not fact.within(items[: node.limit]):
                        found[fact] = how
        return found


async def _offers(visible: Iterable[Declaration], names: Mapping[str, str], peek: Peek) -> list[Offer]:
    offers = []
    for use in visible:
        for variant in use.statement.variants if isinstance(use.statement, tree.OneOf) else ():
            if variant is not use.choice:
                value = await _value(variant.value, use.scope, peek)
                word = pick_word(names[use.site or ""], variant.name)
                offers.append(Offer(use, variant.name, value, clip(value, characters(variant.budget)), word))
    return offers


async def _value(expression: tree.Expr | None, scope: Scope, peek: Peek) -> Json:
    """None for what is empty, would fail, or has effects."""
    effects = tree.Call | tree.Generate | tree.ParallelFor
    if expression and not any(isinstance(node, effects) for node in tree.walk(expression)):
        with suppress(AgentFailure):
            return await peek(expression, scope)
    return None


def _strings(value: Json) -> Iterator[str]:
    return (leaf for leaf in leaves(value) if isinstance(leaf, str))
