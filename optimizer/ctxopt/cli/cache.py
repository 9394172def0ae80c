"""`ctxopt cache`: info, prune."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ctxopt.cli.options import AsJson, State
from ctxopt.core.errors import InputError
from ctxopt.core.files import absolute, shown
from ctxopt.core.wording import count
from ctxopt.experiment.options import STATE
from ctxopt.report.console import say, say_json, say_wrapped

if TYPE_CHECKING:
    from ctxopt.store.store import Store

app = typer.Typer(help="Show and trim the stored replies.", no_args_is_help=True, rich_markup_mode=None)

RUNS_SHOWN = 20


@app.command()
def info(state: State = STATE, as_json: AsJson = False) -> None:
    """Show the replies, recorded reads and runs in the store."""
    from ctxopt.report.figures import age, dollars
    from ctxopt.report.terminal import table
    from ctxopt.store import upkeep
    from ctxopt.store.database import FORMAT

    models, runs, reads, size = [], [], 0, 0
    if store := _existing(state):
        with store:
            models, runs = upkeep.holdings(store.database), store.runs()
            reads, size = upkeep.recordings(store.database), upkeep.size(store.database)
    replies, place = sum(model.replies for model in models), shown(absolute(state))
    if as_json:
        totals = {"state": place, "format": FORMAT, "bytes": size, "replies": replies, "recordings": reads}
        return say_json(totals | {"models": list(map(asdict, models)), "runs": list(map(asdict, runs))})
    if not store:
        return say_wrapped(f"Nothing is stored in {place}.")
    say_wrapped(
        f"{place}: {_contents(replies, reads, len(runs))} in {_megabytes(size)} (store format {FORMAT})."
    )
    if models:
        say()
        rows = [(m.model, f"{m.replies:,}", dollars(m.usd), age(m.oldest), age(m.newest)) for m in models]
        table([("model", "replies", "cost", "oldest", "newest"), *rows])
    if runs:
        say()
        rows = [
            (
                run.id,
                run.kind,
                f"{run.sent:,}",
                age(run.started),
                "finished" if run.finished else "unfinished",
            )
            for run in runs[:RUNS_SHOWN]
        ]
        table([("run", "command", "calls sent", "age", "state"), *rows])
    if len(runs) > RUNS_SHOWN:
        say(f"and {len(runs) - RUNS_SHOWN:,} more, which --json lists")
    return None


@app.command()
def prune(
    older_than: Annotated[
        float | None, typer.Option(metavar="DAYS", help="Remove replies, reads and runs older than this.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="URI", help="Remove only this model's replies.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Remove every reply, read and run.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count, and remove nothing.")] = False,
    state: State = STATE,
    as_json: AsJson = False,
) -> None:
    """Trim the store. With no option, remove only the replies that --fresh has replaced."""
    from ctxopt.store import upkeep

    if everything and (older_than is not None or model is not None):
        raise InputError("--all cannot go with --older-than or --model. Choose one.")
    pruned, size = upkeep.Pruned(0, 0, 0), 0
    if store := _existing(state):
        with store:
            pruned = upkeep.prune(
                store.database, days=0 if everything else older_than, model=model, dry=dry_run
            )
            size = upkeep.size(store.database)
    if as_json:
        return say_json(asdict(pruned) | {"bytes": size, "dry_run": dry_run})
    what = _contents(pruned.replies, pruned.recordings, pruned.runs)
    say_wrapped(
        f"Would remove {what}." if dry_run else f"Removed {what}. The store is now {_megabytes(size)}."
    )
    if not everything and older_than is None and model is None:
        say("To remove replies that can still be reused, give --older-than DAYS, --model URI or --all.")
    return None


def _existing(state: Path) -> "Store | None":
    """Looking must not create a store."""
    from ctxopt.store.database import FILE
    from ctxopt.store.store import Store

    return Store(absolute(state)) if (state / FILE).exists() or state.is_file() else None


def _contents(replies: int, reads: int, runs: int) -> str:
    return f"{count(replies, 'reply', 'replies')}, {count(reads, 'recorded read')} and {count(runs, 'run')}"


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
