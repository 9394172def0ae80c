"""Runs an AgentScript agent in this process."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from ctxopt.agents.loading import agentscript_program
from ctxopt.core.case import Case
from ctxopt.core.errors import AgentFailure, OutsideError
from ctxopt.core.jsontext import Json
from ctxopt.core.outcome import Outcome
from ctxopt.core.selection import Selection
from ctxopt.core.snapshot import Snapshot
from ctxopt.models.case_calls import CaseCalls
from ctxopt.runners.conversation import play
from ctxopt.runners.explaining import with_cause
from ctxopt.runtime.interpreter import run_program
from ctxopt.runtime.observer import Observer
from ctxopt.runtime.tools.call_log import CallLog
from ctxopt.runtime.tools.toolbox import Toolbox
from ctxopt.runtime.world import World


class InterpretedRunner:
    def __init__(self, snapshot: Snapshot, toolbox: Toolbox) -> None:
        self.snapshot = snapshot
        self.toolbox = toolbox
        self.program = agentscript_program(snapshot)

    def with_files(self, files: Mapping[Path, bytes]) -> "InterpretedRunner":
        return InterpretedRunner(replace(self.snapshot, files=dict(files)), self.toolbox)

    async def run(
        self,
        selection: Selection,
        case: Case,
        calls: CaseCalls,
        *,
        offline: bool = False,
        observer: Observer | None = None,
    ) -> Outcome:
        world = self.toolbox.world(case.tools, offline=offline)  # the turns share its memory and files
        return await play(case, partial(self._turn, selection, case, calls, world, observer))

    async def _turn(
        self,
        selection: Selection,
        case: Case,
        calls: CaseCalls,
        world: World,
        observer: Observer | None,
        given: dict[str, Json],
    ) -> Outcome:
        reached: set[str] = set()
        log, earlier = CallLog(world), len(calls.made)
        result = failure = error = None
        try:
            result = await run_program(
                self.program,
                given,
                ask=calls.ask,
                world=log,
                files=self.snapshot.files,
                selection=selection,
                agent=self.snapshot.agent,
                function=self.snapshot.function,
                observer=observer,
                reached=reached,
            )
        except AgentFailure as problem:
            failure = str(problem)
        except OutsideError as problem:
            error = str(problem)
        outcome = Outcome(
            case.id,
            dict(selection),
            result=result,
            failure=failure,
            error=error,
            calls=tuple(calls.made[earlier:]),
            tool_calls=tuple(log.made),
            reached=tuple(sorted(reached)),
        )
        return with_cause(outcome)

    async def rehearse(self, selection: Selection, case: Case, calls: CaseCalls) -> Outcome:
        return await self.run(selection, case, calls, offline=True)
