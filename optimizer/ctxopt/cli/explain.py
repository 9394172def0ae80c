"""`ctxopt explain`."""

import inspect
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ctxopt.cli.options import Agent, AsJson, Fixtures, Select, calls_models, choices
from ctxopt.core.errors import CapReached
from ctxopt.experiment.options import Options


@calls_models
def explain(
    agent: Agent,
    fixtures: Fixtures,
    select: Select = None,
    every: Annotated[
        bool, typer.Option("--all", help="Show every failing case, not a few of each kind.")
    ] = False,
    probe: Annotated[
        bool,
        typer.Option("--probe", help="Buy calls to try other candidates where that would settle a case."),
    ] = False,
    events: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each operation and decision as JSON Lines.")
    ] = None,
    as_json: AsJson = False,
    *,
    options: Options,
) -> None:
    """Say why each failing case failed: which operation lost the fact that it needs."""
    from ctxopt.cli import running
    from ctxopt.cli.eval import evaluate
    from ctxopt.core import jsontext
    from ctxopt.core.files import replace_files
    from ctxopt.core.wording import count
    from ctxopt.explain import explaining
    from ctxopt.report import explanation
    from ctxopt.report.console import say_json, warn

    if options.estimate:  # it asks what an eval asks
        warn(["The estimate leaves out the calls of --probe. --max-calls caps them."] if probe else [])
        inspect.unwrap(evaluate)(agent, fixtures, select, as_json=as_json, options=options)
    found = running.run(partial(explaining.explain, agent, fixtures, options, choices(select), probe, events))
    warn(found.warnings)
    if as_json:
        say_json(explanation.document(found))
    else:
        explanation.show(found, every=every)
    if events:
        lines = (f"{jsontext.compact(event)}\n" for case in found.cases for event in case.events)
        replace_files({events: "".join(lines).encode()})
    if found.unrun:
        raise CapReached(f"A cap left {count(found.unrun, 'case')} unexplained. Raise it and run this again.")
