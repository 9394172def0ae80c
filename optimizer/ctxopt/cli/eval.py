"""`ctxopt eval`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from ctxopt.cli.options import (
    Agent,
    AsJson,
    Cluster,
    Fixtures,
    Repeats,
    Select,
    calls_models,
    choices,
    typed_command,
)
from ctxopt.core.errors import CapReached, OutsideError
from ctxopt.experiment.options import Options


@calls_models
def evaluate(
    agent: Agent,
    fixtures: Fixtures,
    select: Select = None,
    min_score: Annotated[
        float | None, typer.Option(metavar="X", help="Fail below this score, 0 to 1.")
    ] = None,
    min_pass: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Fail if a smaller share of cases passes whole.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="GIT_REF", help="Fail on a significant loss against that revision.")
    ] = None,
    compare: Annotated[
        list[str] | None,
        typer.Option(metavar="URI", help="See if the selection holds on this model. Repeatable."),
    ] = None,
    repeats: Repeats = 1,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write each case as JUnit XML.")] = None,
    cluster: Cluster = None,
    as_json: AsJson = False,
    *,
    options: Options,
) -> None:
    """Score one selection on every case."""
    import asyncio

    from ctxopt.evaluating import whole_suite
    from ctxopt.evaluating.gates import Gates
    from ctxopt.experiment.measures import Estimate
    from ctxopt.report import eval_screen, output
    from ctxopt.report.console import say_json, warn
    from ctxopt.report.documents import eval_document
    from ctxopt.report.estimate import show_estimate
    from ctxopt.report.junit import junit_xml
    from ctxopt.report.progress import ProgressDisplay

    gates = Gates(min_score=min_score, min_pass=min_pass, against=against)
    with ProgressDisplay() as display:
        found = asyncio.run(
            whole_suite.evaluate(
                agent,
                fixtures,
                replace(options, cluster=cluster),
                choices=choices(select),
                gates=gates,
                other_models=compare or (),
                repeats=repeats,
                command=typed_command(),
                listener=display,
            )
        )
    if isinstance(found, Estimate):
        show_estimate(found, as_json=as_json)
        return
    warn(found.about.warnings)
    if as_json:
        say_json(eval_document(found))
    else:
        eval_screen.show(found)
    if junit:
        output.write(junit, junit_xml(found), found.about)
    if problem := found.evaluation.outage or found.undecided:
        raise OutsideError(problem)
    if found.failed_gates:
        raise typer.Exit(1)
    if found.evaluation.unrun or any(other.evaluation.unrun for other in found.compared):
        raise CapReached("A cap stopped the run before every case was scored. Raise it and run this again.")
    for other in found.compared:
        if other.evaluation.side is None:
            raise OutsideError(f"No case was scored on {other.model}. The same command retries them.")
