"""`ctxopt search`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ctxopt.cli.options import (
    Agent,
    AsJson,
    Cluster,
    Diff,
    Fixtures,
    KeepGoing,
    Margin,
    Only,
    Pin,
    Repeats,
    Seed,
    calls_models,
    choices,
    share_of,
)
from ctxopt.core.errors import InputError
from ctxopt.experiment.options import Options
from ctxopt.searching.options import SAMPLERS, SearchOptions

_USUAL = SearchOptions()


@calls_models
def search(
    context: typer.Context,
    agent: Agent,
    fixtures: Fixtures,
    holdout: Annotated[
        float,
        typer.Option(
            metavar="SHARE",
            help="Share of cases kept to judge the pick. Unset, a small search tests on all.",
        ),
    ] = _USUAL.share,
    seed: Seed = _USUAL.seed,
    sampler: Annotated[str, typer.Option(metavar="NAME", help=", ".join(SAMPLERS) + ".")] = _USUAL.sampler,
    margin: Margin = _USUAL.margin * 100,
    max_tokens: Annotated[
        int | None, typer.Option(metavar="N", help="Pick among selections whose mean prompt is this small.")
    ] = None,
    repeats: Repeats = 1,
    only: Only = None,
    pin: Pin = None,
    baseline: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SITE[=NAME]",
            help="Search as if the source selected this, or had no marker. Writes nothing.",
        ),
    ] = None,
    diff: Diff = False,
    accept: Annotated[
        bool, typer.Option("--accept", help="Write the best guess whatever the verdict.")
    ] = False,
    keep_going: KeepGoing = False,
    study: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Export the Optuna study, for optuna-dashboard.")
    ] = None,
    cluster: Cluster = None,
    as_json: AsJson = False,
    *,
    options: Options,
) -> None:
    """Find the best selection, and write it if a test bears it out. With no cap: 2,000 calls."""
    from ctxopt.cli import running
    from ctxopt.report import search_screen
    from ctxopt.report.documents import search_document
    from ctxopt.searching import command
    from ctxopt.searching.samplers.study import export
    from ctxopt.subsets.search import plan

    source = context.get_parameter_source("holdout")
    settings = SearchOptions(
        holdout=None if source and source.name == "DEFAULT" else holdout,
        seed=seed,
        sampler=sampler,
        margin=share_of(margin),
        repeats=repeats,
        max_tokens=max_tokens,
        keep_going=keep_going,
        only=only or (),
        pins=choices(pin),
        baseline={site: None for site in baseline or () if "=" not in site}
        | choices([pick for pick in baseline or () if "=" in pick]),
    )
    options = replace(options, cluster=cluster, write=not diff, accept=accept)
    job = partial(command.search, agent, fixtures, options, settings, planner=plan)
    found = running.run_and_show(job, search_document, search_screen.show, as_json)
    if study:
        export(found.result, study)
    if found.refusal:
        raise InputError(found.refusal)
