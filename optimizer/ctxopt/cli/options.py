"""Arguments and flags that several commands share."""

import functools
import inspect
import re
import shlex
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from ctxopt.core.errors import InputError
from ctxopt.experiment.options import STATE, Options
from ctxopt.report.console import warn

Agent = Annotated[str, typer.Argument(metavar="AGENT", help="FILE.as, FILE.py:NAME or MODULE:NAME.")]
Fixtures = Annotated[Path, typer.Option(metavar="PATH", help="A file of cases, or a folder of them.")]
Select = Annotated[
    list[str] | None,
    typer.Option(metavar="SITE=NAME", help="Use this candidate, whatever the source selects. Repeatable."),
]
Only = Annotated[
    list[str] | None, typer.Option(metavar="SITE", help="Leave every other site as it is. Repeatable.")
]
Pin = Annotated[
    list[str] | None, typer.Option(metavar="SITE=NAME", help="Hold this site at this candidate. Repeatable.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Repeats = Annotated[int, typer.Option(metavar="N", help="Samples of each case, for a noisy model.")]
Margin = Annotated[
    float, typer.Option(metavar="POINTS", help="The loss, out of 100, that `cheaper` must rule out.")
]
Diff = Annotated[bool, typer.Option("--diff", help="Print the change, and write nothing.")]
KeepGoing = Annotated[bool, typer.Option("--keep-going", help="Go on although no run has passed.")]
Seed = Annotated[int, typer.Option(metavar="N", help="Seeds the sampler, never the split.")]
Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run cases on the workers of this Dask scheduler.")
]
Sources = Annotated[
    list[Path] | None,
    typer.Option(metavar="PATH", help="A file or folder that holds the prompts and tools. Repeatable."),
]
Tools = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The tools' schemas, for a log that leaves them out.")
]
IgnoredFields = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="A field of free text that replies need not agree on. Repeatable."),
]
State = Annotated[Path, typer.Option(metavar="DIR", help="Where replies and runs are stored.")]


def _options(
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]URI", help="Replace every imported model, or the one named. Repeatable."
        ),
    ] = None,
    concurrency: Annotated[int | None, typer.Option(metavar="N", help="Calls in flight (default 8).")] = None,
    state: State = STATE,
    max_calls: Annotated[
        int | None, typer.Option(metavar="N", help="Send at most this many calls, resumes included.")
    ] = None,
    max_usd: Annotated[
        float | None, typer.Option(metavar="X", help="Spend at most this many dollars.")
    ] = None,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="Print calls, tokens and dollars, and send nothing.")
    ] = False,
    fresh: Annotated[bool, typer.Option("--fresh", help="Ask the model again, not the store.")] = False,
    refresh: Annotated[bool, typer.Option("--refresh", help="Record HTTP and MCP reads again.")] = False,
    python: Annotated[
        str | None, typer.Option(metavar="PATH", help="The interpreter that runs a Python agent.")
    ] = None,
) -> Options:
    models: dict[str | None, str] = {}
    for text in model or ():
        named = re.fullmatch(r"([\w.:-]+(?:/[\w.:-]+)*)=(.*)", text)  # a Python agent's is gpt-4.1-mini
        models[named[1] if named else None] = named[2] if named else text
    return Options(
        models=models,
        concurrency=concurrency,
        state=state,
        max_calls=max_calls,
        max_usd=max_usd,
        fresh=fresh,
        refresh=refresh,
        python=python,
        estimate=estimate,
        command=shlex.join(["ctxopt", *sys.argv[1:]]),
    )


def calls_models(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the shared flags, which reach it as its keyword-only parameter `options`."""
    shared = inspect.signature(_options).parameters
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]

    @functools.wraps(command)
    def with_flags(**values: Any) -> None:
        options = _options(**{name: values.pop(name) for name in shared})
        command(**values, options=options)

    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared.values())]
    with_flags.__dict__["__signature__"] = inspect.Signature(parameters)
    with_flags.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_flags


def choices(pairs: list[str] | None) -> dict[str, str]:
    """`SITE=NAME` words. A label may itself hold `=`; a candidate's name cannot."""
    found: dict[str, str] = {}
    for pair in pairs or ():
        site, equals, name = pair.rpartition("=")
        if not equals:
            raise InputError(f"Write {pair!r} as SITE=NAME. `ctxopt sites AGENT` lists both.")
        if found.setdefault(site, name) != name:
            raise InputError(f"{site!r} is given both {found[site]!r} and {name!r}. Choose one.")
    return found


def is_log(targets: list[str], fixtures: Path | None, log_flags: Mapping[str, object]) -> bool:
    """Whether a command that takes logs or an agent was given logs. `log_flags` are for logs alone."""
    from ctxopt.agents.loading import module_target

    agents = [t for t in targets if re.fullmatch(r".*\.(as|py(:[\w.]+)?)", t) or module_target(t)]
    if fixtures is None:
        if agents:
            raise InputError(f"An agent is scored on cases. Add --fixtures PATH for {agents[0]}.")
        return True
    if len(targets) > 1:
        raise InputError("With --fixtures, name one agent. Each prompt file takes a --source of its own.")
    if flag := next((flag for flag, value in log_flags.items() if value), None):
        raise InputError(
            f"{flag} is for a log. With --fixtures, the agent is run and its cases' checks decide."
        )
    return False


def share_of(margin: float) -> float:
    """--margin, from points to a share of the score."""
    if 0 < margin < 1:
        warn(
            [f"--margin counts points out of 100. For {margin:.0%}, write {margin * 100:g}, not {margin:g}."]
        )
    return margin / 100
