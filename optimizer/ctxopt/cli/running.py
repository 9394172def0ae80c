"""How a command that calls models is run and shown."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import typer

from ctxopt.cli import interrupts
from ctxopt.core.jsontext import Json
from ctxopt.experiment.measures import Estimate
from ctxopt.experiment.progress import ProgressListener
from ctxopt.experiment.record import Record
from ctxopt.report.console import say_json, warn
from ctxopt.report.estimate import show_estimate
from ctxopt.report.progress import ProgressDisplay

_T = TypeVar("_T")
_R = TypeVar("_R", bound=Record)
Job = Callable[[ProgressListener], Coroutine[Any, Any, _T | Estimate]]


def run(job: Job[_T], *, as_json: bool = False) -> _T:
    """An estimate is printed, and ends the command."""
    with ProgressDisplay() as display, interrupts.left_to_asyncio():
        found = asyncio.run(job(display))
    if isinstance(found, Estimate):
        show_estimate(found, as_json=as_json)
        raise typer.Exit
    return found


def run_and_show(
    job: Job[_R], document: Callable[[_R], Json], screen: Callable[[_R], None], as_json: bool
) -> _R:
    found = run(job, as_json=as_json)
    warn(found.about.warnings)
    if as_json:
        say_json(document(found))
    else:
        screen(found)
    return found
