"""`ctxopt eval`."""

from dataclasses import replace
from functools import partial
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
    from ctxopt.cli import running
    from ctxopt.evaluating import whole_suite
    from ctxopt.evaluating.gates import Gates
    from ctxopt.report import eval_screen, output
    from ctxopt.report.documents import eval_document
    from ctxopt.report.junit import junit_xml

    gates = Gates(min_score=min_score, min_pass=min_pass, against=against)
    given = agent, fixtures, replace(options, cluster=cluster), choices(select), gates, compare or (), repeats
    found = running.run_and_show(
        partial(whole_suite.evaluate, *given), eval_document, eval_screen.show, as_json
    )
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
