"""`ctxopt run`: one input, as production would run it."""

import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from ctxopt.core.calls import Call, Spending
from ctxopt.core.case import Case
from ctxopt.core.errors import AgentFailure, CtxoptError, InputError, OutsideError
from ctxopt.core.jsontext import Json
from ctxopt.core.selection import choose
from ctxopt.core.snapshot import Snapshot
from ctxopt.core.variant import Variant
from ctxopt.experiment.measures import Estimate
from ctxopt.experiment.options import Options
from ctxopt.experiment.session import open_session
from ctxopt.models.case_calls import CaseCalls
from ctxopt.runners.interpreted import InterpretedRunner
from ctxopt.runtime.debugging import Debugger
from ctxopt.runtime.interpreter import run_program
from ctxopt.runtime.tools.toolbox import Mode
from ctxopt.suite.loading import suite_settings
from ctxopt.suite.settings import Settings


@dataclass(frozen=True, slots=True)
class Ran:
    result: Json
    failure: CtxoptError | None  # what ended an interpreted run, which then has no result
    trace: Json  # with `env://` values masked
    calls: tuple[Call, ...]
    spending: Spending
    warnings: list[str]


async def run(
    snapshot: Snapshot,
    given: dict[str, Json],
    options: Options,
    *,
    choices: Mapping[str, str],
    fixtures: Path | None,
    mode: Mode,
    trace: bool,
    debug: Callable[[str], None],
) -> Ran | Estimate:
    """With `options.estimate`, the estimate alone."""
    selection, case = choose(snapshot.sites, choices), Case("input", given)
    settings = suite_settings(fixtures, snapshot.entry.stem) if fixtures else Settings()
    mock = mode in ("mock", "dry-run")
    if (mock or trace) and (settings.runner or not snapshot.interpreted):
        raise InputError(
            "--mock, --dry-run and traces need ctxopt's own AgentScript interpreter. Leave them out."
        )
    with ExitStack() as stack:
        if mock:
            options = replace(options, state=Path(stack.enter_context(tempfile.TemporaryDirectory())))
        mode = "isolated" if options.estimate else mode
        async with open_session(snapshot, settings, options, mode=mode) as session:
            if options.estimate:
                if preview := await session.evaluator.preview(Variant(selection), case):
                    amounts = preview.unpaid, preview.prompt_tokens, preview.output_tokens, preview.usd
                    return session.with_basis(Estimate(*amounts))
                raise InputError("This agent's calls are known only by running it, so there is no estimate.")
            runner, calls = session.evaluator.runner, CaseCalls(session.meter)
            events: list[Json] = []
            result = failure = None
            if isinstance(runner, InterpretedRunner):
                moved = {s.id: selection[s.id] for s in snapshot.sites if selection[s.id] != s.pick}
                try:
                    result = await run_program(
                        runner.program,
                        given,
                        ask=calls.ask,
                        world=runner.toolbox.world(),
                        files=snapshot.files,
                        selection=moved,
                        agent=snapshot.agent,
                        function=snapshot.function,
                        mock=mock,
                        trace=events if trace else None,
                        observer=Debugger(lambda prompt: debug(session.secrets.mask(prompt))),
                    )
                except CtxoptError as error:
                    failure, error.args = error, (session.secrets.mask(str(error)),)
                    events.append({"kind": "error", "data": {"message": str(error)}})
            else:
                outcome = await runner.run(selection, case, calls)
                if outcome.error or outcome.failure:
                    raise OutsideError(outcome.error) if outcome.error else AgentFailure(outcome.failure)
                result = outcome.result
            meter, events = session.meter, session.secrets.mask(events)
            return Ran(result, failure, events, tuple(calls.made), meter.spending, meter.warnings)
