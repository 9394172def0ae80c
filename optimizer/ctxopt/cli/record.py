"""`ctxopt record`."""

from pathlib import Path
from typing import Annotated

import typer

from ctxopt.core.wording import count
from ctxopt.report.console import indented_command, tell, warn

# Everything from the command's name on is the command's own, even without `--`.
SETTINGS = {"allow_interspersed_args": False}


def record(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="The program to run.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="LOG", help="The log to append to (default: .ctxopt/logs/calls.jsonl)."
        ),
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="URI", help="Have this model answer in place of the program's own.")
    ] = None,
) -> None:
    """Run any program, and append its model calls to a log."""
    from contextlib import suppress

    from ctxopt.recording import process, session

    def warn_now(warning: str) -> None:
        with suppress(OSError):  # a closed stderr must not fail a call
            warn([warning])

    done = session.record(command, output, model, warn_now)
    with suppress(OSError):
        if done.calls:
            failed = f" ({done.failed:,} failed)" if done.failed else ""
            tell(f"Recorded {count(done.calls, 'call')}{failed}. Next:")
            tell(indented_command(["profile", done.log]))
        for reason, calls in done.unlogged.items():
            warn([f"{count(calls, 'call')} went through unlogged: {reason}."])
        if not done.calls and not done.unlogged:
            tell(_nothing_seen(done.variables, done.other_requests))
    process.end_like(done.returncode)


def _nothing_seen(variables: tuple[str, ...], other_requests: int) -> str:
    if other_requests:
        return (
            f"No model call was recorded. {count(other_requests, 'other request')} went through: only chat, "
            "Responses and embedding calls over HTTP are logged."
        )
    return (
        "No model call was seen. If the program made one, its client took its address from elsewhere: a "
        "base_url in its code or settings, a .env loaded with override, or a container's environment. "
        f"Have it read one of these variables, and set that to the real address: {', '.join(variables)}."
    )
