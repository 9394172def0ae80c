"""`ctxopt run`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ctxopt.cli.options import Agent, Select, calls_models, choices
from ctxopt.core import jsontext
from ctxopt.core.errors import InputError
from ctxopt.experiment.options import Options


@calls_models
def run(
    agent: Agent,
    text: Annotated[
        str | None, typer.Option("--input", metavar="JSON", help="An object (default {}).")
    ] = None,
    input_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The same from a file; - is standard input.")
    ] = None,
    select: Select = None,
    entry: Annotated[str | None, typer.Option("--agent", metavar="NAME", help="Start at this agent.")] = None,
    function: Annotated[str | None, typer.Option(metavar="NAME", help="Start at this function.")] = None,
    fixtures: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Take this suite's ctxopt.yaml: model, stand-ins, runner."),
    ] = None,
    trace: Annotated[
        bool, typer.Option("--trace", help="Show what the model saw, on standard error.")
    ] = False,
    trace_file: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the trace as JSON.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Call no model, and change no file.")] = False,
    mock: Annotated[bool, typer.Option("--mock", help="Mock the model, the tools and the memory.")] = False,
    *,
    options: Options,
) -> None:
    """Run an agent on one input, with real tools and memory, and print its result as JSON."""
    from ctxopt.agents.loading import load_agent
    from ctxopt.cli import running
    from ctxopt.core.files import replace_files
    from ctxopt.core.site_names import short_names
    from ctxopt.evaluating import single_input
    from ctxopt.report import figures
    from ctxopt.report.console import say_json, tell, tell_unwrapped, warn
    from ctxopt.report.trace import describe_trace

    if mock and dry_run:
        raise InputError("Give --mock or --dry-run, not both.")
    snapshot = load_agent(agent, agent=entry, function=function)
    if trace_file and trace_file.resolve() in {p.resolve() for p in (*snapshot.sources, *snapshot.files)}:
        raise InputError(f"--trace-file {trace_file} is a part of the agent. Name another file.")
    ran = running.run(
        lambda _: single_input.run(
            snapshot,
            _read_input(text, input_file),
            options,
            choices=choices(select),
            fixtures=fixtures,
            mode="mock" if mock else "dry-run" if dry_run else "live",
            trace=trace or bool(trace_file),
            debug=tell_unwrapped,
        )
    )
    warn(ran.warnings)
    if trace:
        tell_unwrapped(describe_trace(ran.trace, short_names(snapshot.sites)))
    if not ran.failure:
        say_json(ran.result)
    if trace_file:
        try:
            replace_files({trace_file: (jsontext.pretty(ran.trace) + "\n").encode()})
        except jsontext.TooLarge as error:
            problem = f"{trace_file} was not written: {error}. Use --trace instead."
            if not ran.failure:
                raise InputError(problem) from None
            warn([problem])
    if reused := [call for call in ran.calls if call.reused]:
        calls = figures.calls(ran.spending, oldest=min(call.created for call in reused))
        tell(f"Calls: {calls}, served as {reused[0].version or reused[0].model}. --fresh asks again.")
    if ran.failure:
        if ran.calls and not (trace or trace_file):
            tell("--trace shows each attempt's prompt and reply.")
        raise ran.failure


def _read_input(text: str | None, file: Path | None) -> dict[str, jsontext.Json]:
    if text is not None and file:
        raise InputError("Give --input or --input-file, not both.")
    place = str(file or "--input")
    try:
        if file:
            text = (sys.stdin.buffer.read() if file == Path("-") else file.read_bytes()).decode("utf-8-sig")
        given = jsontext.parse("{}" if text is None else text, exact=True)
    except UnicodeDecodeError:
        raise InputError(f"{place} is not UTF-8. Save it as UTF-8.") from None
    except ValueError as error:
        raise InputError(f"""{place} is not JSON: {error}. Write it as '{{"field": "text"}}'.""") from None
    if not isinstance(given, dict):
        raise InputError(f"""{place} must be a JSON object, such as '{{"field": "text"}}'.""")
    return given
