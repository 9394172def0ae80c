"""Statements, loops and `parallel for`."""

import asyncio
import time
from collections.abc import Sequence
from typing import TypeAlias

from ctxopt.core.errors import AgentFailure, OutsideError
from ctxopt.core.jsontext import Json
from ctxopt.core.selection import Selection
from ctxopt.runtime import values
from ctxopt.runtime.expressions import FAILURES, Expressions
from ctxopt.runtime.limits import CALL_STEPS
from ctxopt.runtime.observer import Iteration, Observer
from ctxopt.runtime.scopes import Declaration, Scope
from ctxopt.runtime.turns import Turns
from ctxopt_parser.agentscript import tree
from ctxopt_parser.agentscript.program import Program

Returned: TypeAlias = tuple[Json] | None  # the value of a `return`, if one was met

_PAUSE_EVERY = 5000  # steps: a few milliseconds


class Statements(Expressions):
    def __init__(
        self, program: Program, selection: Selection, concurrency: int, observers: Sequence[Observer]
    ) -> None:
        super().__init__()
        self.program = program
        self.selection = selection
        self.concurrency = concurrency
        self.observers = observers
        self.turns = Turns()
        self._pause_at = _PAUSE_EVERY
        self._rules |= {
            tree.Setting: self._setting,
            tree.Use: self._use,
            tree.OneOf: self._one_of,
            tree.Return: self._return,
            tree.If: self._if,
            tree.For: self._for,
            tree.Loop: self._loop,
            tree.Repeat: self._repeat,
            tree.Assign: self._assign,
            tree.Evaluate: self._discard,
            tree.ParallelFor: self._parallel_for,
        }

    async def block(self, statements: tree.Block, scope: Scope) -> Returned:
        self.limits.spend(1)
        await self._pause()
        for node in statements:
            try:
                self.limits.spend(1)
                returned: Returned = await self._rules[type(node)](node, scope)
            except FAILURES as error:
                raise self._placed(error, node, scope) from None
            if returned:
                return returned
        return None

    async def body(self, statements: tree.Block, scope: Scope) -> Returned:
        """A block whose value, failing a `return`, is its final expression."""
        if statements and isinstance(last := statements[-1], tree.Evaluate):
            return await self.block(statements[:-1], scope) or (await self.evaluate(last.value, scope),)
        return await self.block(statements, scope)

    async def _pause(self) -> None:
        if self.limits.steps > self._pause_at:
            self._pause_at = self.limits.steps + _PAUSE_EVERY
            await asyncio.sleep(0)

    async def _setting(self, node: tree.Setting, scope: Scope) -> None:
        scope.settings = scope.settings | {node.key: await self.evaluate(node.value, scope)}

    async def _use(self, node: tree.Use, scope: Scope) -> None:
        self._declare(Declaration(node, node, scope))

    async def _one_of(self, node: tree.OneOf, scope: Scope) -> None:
        site = self.program.site_id(scope.frame.agent, node)
        name = self.selection.get(site, node.pick.name)
        pick = next((variant for variant in node.variants if variant.name == name), None)
        if pick is None:
            raise AgentFailure(f"{site} has no candidate '{name}'.")
        self._declare(Declaration(node, pick, scope, site))

    def _declare(self, use: Declaration) -> None:
        use.scope.uses.append(use)
        for observer in self.observers:
            observer.declared(use)

    async def _return(self, node: tree.Return, scope: Scope) -> Returned:
        return (await self.evaluate(node.value, scope),)

    async def _discard(self, node: tree.Evaluate, scope: Scope) -> None:
        await self.evaluate(node.value, scope)

    async def _if(self, node: tree.If, scope: Scope) -> Returned:
        body = node.body if values.is_true(await self.evaluate(node.condition, scope)) else node.otherwise
        return await self.block(body, scope.child({})) if body else None

    async def _for(self, node: tree.For, scope: Scope) -> Returned:
        items = await self._items(node, scope)
        total = len(items)
        for index in range(min(node.limit, total)):
            inner = scope.child({node.variable: items[index]})
            for observer in self.observers:
                observer.iterating(inner, node, index, total)
            if returned := await self.block(node.body, inner):
                return returned
        return None

    async def _loop(self, node: tree.Loop, scope: Scope) -> Returned:
        for _ in range(node.limit):
            if values.is_true(await self.evaluate(node.until, scope)):
                break
            if returned := await self.block(node.body, scope.child({})):
                return returned
        return None

    async def _repeat(self, node: tree.Repeat, scope: Scope) -> Returned:
        for _ in range(node.limit):
            if returned := await self.block(node.body, scope.child({})):
                return returned
        return None

    async def _assign(self, node: tree.Assign, scope: Scope) -> None:
        value = await self.evaluate(node.value, scope)
        if node.operator != "=":
            value = values.operate(
                node.operator[0], await self.evaluate(node.target, scope), value, self.limits
            )
        if isinstance(node.target, tree.Name):
            scope.assign(node.target.name, value)
        else:
            owner = await self.evaluate(node.target.target, scope)
            if not isinstance(owner, dict):
                raise AgentFailure(f"Cannot set `.{node.target.name}` of {values.kind(owner)}.")
            owner[node.target.name] = value
        for observer in self.observers:
            observer.assigned(scope, node, value)

    async def _items(self, node: tree.For | tree.ParallelFor, scope: Scope) -> list[Json]:
        items = await self.evaluate(node.items, scope)
        if not isinstance(items, list):
            raise AgentFailure(f"`for` takes a list, not {values.kind(items)}.")
        return items

    async def _parallel_for(self, node: tree.ParallelFor, scope: Scope) -> Json:
        items = (await self._items(node, scope))[: node.limit]
        started = time.monotonic()
        waiting = enumerate(items)
        done: dict[int, Iteration] = {}

        async def worker() -> None:
            for index, item in waiting:
                if self.stopped:
                    return
                inner = scope.child({node.variable: item})
                inner.events = []
                try:
                    done[index] = Iteration(inner, item, await self._iteration(node, inner))
                except AgentFailure as failure:
                    done[index] = Iteration(inner, item, None, failure.with_traceback(None))
                except Exception as error:
                    done[index] = Iteration(inner, item, None, error)
                    # Requests in flight are paid for, so they finish; `stopped` forbids new ones.
                    if isinstance(self.stopped, AgentFailure | OutsideError | None):
                        self.stopped = error

        workers = min(self.concurrency, len(items))
        self.limits.spend(CALL_STEPS * workers)
        await self.turns.together(worker, workers)
        failures = {index: one.error for index, one in done.items() if one.error}
        for observer in self.observers if failures or self.stopped else ():
            observer.join_failed(scope, node, done, time.monotonic() - started)
        if self.stopped:
            raise self.stopped
        if failures:
            indexes = ", ".join(map(str, sorted(failures)))
            raise AgentFailure(f"`parallel for` failed at index {indexes}. First: {failures[min(failures)]}")
        iterations = [done[index] for index in range(len(items))]
        for observer in self.observers:
            observer.joined(scope, node, iterations, time.monotonic() - started)
        return [iteration.result for iteration in iterations]

    async def _iteration(self, node: tree.ParallelFor, scope: Scope) -> Json:
        try:
            self.limits.spend(CALL_STEPS // 4)
            returned = await self.body(node.body, scope)
        except FAILURES as error:
            raise self._placed(error, node, scope) from None
        if not returned:
            raise AgentFailure("The body gave no value. End it with an expression.")
        return returned[0]
