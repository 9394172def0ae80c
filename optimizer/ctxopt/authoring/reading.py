"""Watches one run for the value of each `use`, and for what a made-up reply may have touched."""

import sys
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import TypeAlias

from ctxopt.core.errors import AgentFailure
from ctxopt.core.jsontext import Json, TooLarge, compact
from ctxopt.core.outcome import Outcome
from ctxopt.models.case_calls import PLACEHOLDER, CaseCalls
from ctxopt.runtime.expressions import peek
from ctxopt.runtime.observer import Generation, Observer, Peek
from ctxopt.runtime.scopes import Declaration, Scope
from ctxopt_parser.agentscript import tree

MOST_VALUES = 20  # of one `use` in one run

Key: TypeAlias = int  # the id() of a `use` or of a site's pick


class FirstMissingReply(Exception):
    """Ends a run that was to stop there."""


class Reading(Observer):
    """One run of one case. The values of the `fixed` ones are known already, and are not kept."""

    def __init__(self, calls: CaseCalls, fixed: Collection[Key], *, dry: bool, stop: bool = False) -> None:
        self.calls, self._fixed, self._dry, self._stop = calls, fixed, dry, stop
        self.reached: set[Key] = set()
        self.texts: dict[Key, set[str]] = defaultdict(set)  # of the values, as JSON
        self.doubtful: set[Key] = set()
        self.outcome = Outcome("", {})
        self._last: dict[Key, tuple[Declaration, str]] = {}
        self._derailed = False  # a tool has answered a made-up question

    @property
    def made_up(self) -> bool:
        return self._dry and not all(call.reused for call in self.calls.made)

    def generated(self, generation: Generation, result: Json) -> None:
        if self._stop and self.made_up:
            raise FirstMissingReply

    def fetched(
        self, scope: Scope, node: tree.Expr, source: tree.Import, method: str, args: list[Json], result: Json
    ) -> None:
        self._derailed |= self.made_up and PLACEHOLDER in compact(args)

    async def prompting(self, generation: Generation, peek: Peek) -> None:
        made_up = self.made_up
        for item in generation.items:
            self.reached.add(key := id(item.use.choice))
            if key in self._fixed:
                continue
            text = sys.intern(compact(item.value))  # many cases share a value
            self._last[key] = item.use, text
            if made_up and (self._derailed or PLACEHOLDER in text):
                self.doubtful.add(key)
            elif len(self.texts[key]) < MOST_VALUES:
                self.texts[key].add(text)

    async def look_again(self) -> None:
        """A made-up reply may have ended a loop that would have gone on to show a value as it grew."""
        for key, (use, text) in self._last.items() if self.made_up else ():
            assert use.choice.value
            with suppress(AgentFailure, TooLarge):
                if compact(await peek(use.choice.value, use.scope)) != text:
                    self.doubtful.add(key)
