"""`ctxopt init`."""

from pathlib import Path
from typing import Annotated

import typer

from ctxopt.core.files import shown
from ctxopt.report.console import indented_command, say, tell, warn


def init(
    agent: Annotated[
        str | None,
        typer.Argument(
            metavar="[AGENT]", help="FILE.as, FILE.py:NAME or MODULE:NAME (default: the only one)."
        ),
    ] = None,
    fixtures: Annotated[
        Path, typer.Option(metavar="DIR", help="The suite goes in a subfolder named like the agent.")
    ] = Path("evals"),
    model: Annotated[
        str | None, typer.Option(metavar="URI", help="Have the suite replace the agent's models.")
    ] = None,
    logs: Annotated[
        list[Path] | None,
        typer.Option(
            "--from", metavar="LOG", help="Take the cases from this log's conversations. Repeatable."
        ),
    ] = None,
    templates: Annotated[
        list[str] | None,
        typer.Option(
            "--template",
            metavar="TEXT",
            help="Where a logged message has the input, as in 'Question: {question}'. Repeatable.",
        ),
    ] = None,
    with_sites_file: Annotated[
        bool,
        typer.Option("--sites-file", help="Copy one_of and some_of into the project, as one small file."),
    ] = False,
) -> None:
    """Write a first suite for an agent; with no agent, a small one too. Overwrites nothing."""
    from ctxopt.agents import sites_file
    from ctxopt.authoring.starting import start

    if with_sites_file:  # first, since the agent may already import it
        copy, advice = sites_file.add(agent)
        if copy:
            say(f"wrote  {shown(copy)}")
        tell(advice)
    started = start(agent, fixtures, model, logs or (), templates or ())
    for path in started.written:
        say(f"wrote  {shown(path)}")
    for note in started.notes:
        tell(note)
    warn(started.warnings)
    if model and not any(path.name == "ctxopt.yaml" for path in started.written):
        warn([f"The suite's settings were left as they are. To use {model}, set `model:` in ctxopt.yaml."])
    if not (started.written or with_sites_file):
        tell(f"{shown(started.suite)} already has cases, so nothing was written.")
    steps = []
    if started.written and not started.new_agent:
        steps.append(f"{'read through the cases' if logs else 'put real cases'} in {shown(started.suite)}")
    if started.needs_sites and started.python:
        steps.append("mark the alternatives with `one_of` where the prompt is put together")
    command = "propose" if started.needs_sites and not started.python else "search"
    tell(f"Next: {', '.join([*steps, 'then run:'])}" if steps else "Next:")
    tell(indented_command([command, started.target, "--fixtures", str(fixtures)]))
