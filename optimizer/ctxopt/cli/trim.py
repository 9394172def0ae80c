"""`ctxopt trim`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ctxopt.cli.options import (
    AsJson,
    Cluster,
    Diff,
    IgnoredFields,
    KeepGoing,
    Margin,
    Seed,
    Sources,
    Tools,
    calls_models,
    is_log,
    share_of,
)
from ctxopt.core.errors import InputError
from ctxopt.experiment.options import Options


@calls_models
def trim(
    targets: Annotated[
        list[str],
        typer.Argument(
            metavar="LOG...|AGENT", help="Recorded calls; or FILE.as, FILE.py:NAME or MODULE:NAME."
        ),
    ],
    fixtures: Annotated[
        Path | None, typer.Option(metavar="PATH", help="With an agent: the cases that score its runs.")
    ] = None,
    source: Sources = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Never drop a piece that has these words. Repeatable."),
    ] = None,
    no_guard: Annotated[
        bool, typer.Option("--no-guard", help="Also drop prohibitions, and text on safety, privacy or law.")
    ] = False,
    margin: Margin = 5,
    holdout: Annotated[
        float, typer.Option(metavar="SHARE", help="Share of the conversations or cases kept for the verdict.")
    ] = 0.4,
    seed: Seed = 0,
    ignore_field: IgnoredFields = None,
    tools: Tools = None,
    diff: Diff = False,
    accept: Annotated[
        bool, typer.Option("--accept", help="Write the best guess whatever the verdict.")
    ] = False,
    keep_going: KeepGoing = False,
    cluster: Cluster = None,
    as_json: AsJson = False,
    *,
    options: Options,
) -> None:
    """Find the instructions and tools that no call needs, and delete them. With no cap: 2,000 calls."""
    from ctxopt.cli import running
    from ctxopt.report import trim_screen
    from ctxopt.report.documents import trim_document
    from ctxopt.trim import command
    from ctxopt.trim.catalog import Rules
    from ctxopt.trim.problem import TrimOptions

    request = command.Request(
        sources=source or (),
        rules=Rules(keep=keep or (), guard=not no_guard),
        settings=TrimOptions(margin=share_of(margin), holdout=holdout, seed=seed, keep_going=keep_going),
    )
    options = replace(options, cluster=cluster, write=not diff, accept=accept)
    if is_log(targets, fixtures, {"--ignore-field": ignore_field, "--tools": tools}):
        job = partial(command.trim_log, list(map(Path, targets)), tools, ignore_field or (), request, options)
    else:
        assert fixtures
        job = partial(command.trim_agent, targets[0], fixtures, request, options)
    found = running.run_and_show(job, trim_document, trim_screen.show, as_json)
    if found.refusal:
        raise InputError(found.refusal)
