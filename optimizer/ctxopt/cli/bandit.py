"""`ctxopt bandit`: select, observe, status, apply."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ctxopt.agents import rewriting
from ctxopt.agents.loading import read_agent, require_valid
from ctxopt.cli.options import AsJson
from ctxopt.core import jsontext
from ctxopt.core.errors import InputError
from ctxopt.core.files import absolute, current, replace_files, shown
from ctxopt.core.selection import as_typed
from ctxopt.core.wording import count
from ctxopt.report.console import say, say_exactly, say_json, say_wrapped, tell, warn

if TYPE_CHECKING:
    from ctxopt.bandit.status import KindStatus, Status

app = typer.Typer(
    help="Learn from live use which context earns its tokens.", no_args_is_help=True, rich_markup_mode=None
)

LEAST_EVIDENCE = 10  # turns; with few arms, the minimum of pulls is met at once

File = Annotated[Path, typer.Argument(metavar="DB", help="The bandit's SQLite file.")]


@app.command()
def select(
    file: File,
    kind: Annotated[str, typer.Option(metavar="NAME", help="The kind of interaction.")] = "default",
    arms: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A YAML or JSON list of {id, tokens, required}.")
    ] = None,
    tools: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="An MCP tool list, as JSON.")
    ] = None,
    folder: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="A folder of Markdown files and skills.")
    ] = None,
    memory: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="A JSONL memory store.")] = None,
    budget: Annotated[int | None, typer.Option(metavar="TOKENS", help="The most that a turn shows.")] = None,
    min_pulls: Annotated[
        int | None, typer.Option(metavar="N", help="Arms shown fewer times go first (2 at the start).")
    ] = None,
    explore: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Turns chosen uniformly (0.1 at the start).")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Make the choice repeatable.")] = None,
) -> None:
    """Choose one turn's arms, and print the turn as a line of JSON.

    The arms, the budget and the guards are stored, so only the first call needs them. --arms, --tools,
    --folder and --memory are repeatable, and together replace the stored arms.
    """
    from ctxopt.bandit import Arm, Bandit, folder_arms, listing, memory_arms

    readers: list[Callable[[Path], list[Arm]]]
    readers = [listing.listed_arms, listing.listed_tools, folder_arms, memory_arms]
    found = []
    for read, paths in zip(readers, (arms, tools, folder, memory), strict=True):
        for path in paths or ():
            if not (more := read(path)):
                raise InputError(f"{shown(path)} holds no arms.")
            found += more
    with Bandit(file, found or None, budget, seed=seed, min_pulls=min_pulls, explore=explore) as bandit:
        turn = asdict(bandit.select(kind))
    say(jsontext.compact({"turn": turn.pop("id"), **turn, "arms": list(turn["arms"])}))


@app.command()
def observe(
    file: File,
    turn: Annotated[str | None, typer.Argument(metavar="[TURN]", help="The id that `select` gave.")] = None,
    used: Annotated[
        list[str] | None, typer.Option(metavar="ARM", help="An arm that the reply used. Repeatable.")
    ] = None,
    reward: Annotated[float | None, typer.Option(metavar="X", help="How well the task went, 0 to 1.")] = None,
    log: Annotated[Path | None, typer.Option(metavar="FILE", help="A JSONL log, one turn a line.")] = None,
    as_json: AsJson = False,
) -> None:
    """Learn from one turn, or from a log. A turn that was observed before is skipped."""
    from ctxopt.bandit import Bandit
    from ctxopt.bandit.learner import observe_all
    from ctxopt.bandit.logs import Entry, read_log

    if log and turn is None and not used and reward is None:
        entries = read_log(log)
    elif turn is not None and not log:
        entries = [Entry(turn, used, reward)]
    else:
        raise InputError("Give either a TURN, with its --used and --reward, or --log FILE.")
    with Bandit(file) as bandit:
        report = observe_all(bandit, entries)
    if report.not_shown:
        warn([f"Given as used, but not shown in that turn, so ignored: {', '.join(report.not_shown[:5])}."])
    if as_json:
        say_json(asdict(report))
        return
    idle = f"; {report.idle:,} used nothing and had no reward, which is not evidence" if report.idle else ""
    repeated = f" Skipped {report.repeated:,}, observed before." if report.repeated else ""
    say_wrapped(f"Observed {count(report.observed, 'turn')}{idle}.{repeated}")


@app.command()
def status(
    file: File,
    kind: Annotated[str | None, typer.Option(metavar="NAME", help="Show this kind alone.")] = None,
    chart: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw a .png, .svg or .pdf too.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show the posteriors, the settled policy and the tokens saved."""
    import json

    from ctxopt.report import bandit_status

    if chart and chart.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--chart {chart}: the name must end in .png, .svg or .pdf.")
    found = _status(file)
    kinds = found.kinds if kind is None else {kind: _kind(found, kind)}
    panels = kinds or {"every kind": found.overall}
    if as_json:
        document = asdict(found) | {"kinds": {name: asdict(one) for name, one in kinds.items()}}
        say_json(json.loads(json.dumps(document)))  # tuples become lists
    else:
        bandit_status.show_status(found, panels)
    if chart:
        replace_files({absolute(chart): bandit_status.chart(panels, chart.suffix.lower()[1:])})
        tell(f"Wrote {chart}.")


@app.command()
def apply(
    file: File,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the policy here, as YAML.")
    ] = None,
    agent: Annotated[
        str | None, typer.Option("--agent", metavar="AGENT", help="Move the markers that site: arms name.")
    ] = None,
    kind: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --agent: follow this kind, not all together.")
    ] = None,
    diff: Annotated[bool, typer.Option("--diff", help="Print the change, and write nothing.")] = False,
    accept: Annotated[bool, typer.Option("--accept", help="Write the best guess, settled or not.")] = False,
) -> None:
    """Write the settled policy as YAML (printed, without -o), or into an agent's source."""
    if (agent and output) or (kind is not None and not agent):
        raise InputError("Give either -o FILE, which holds every kind, or --agent AGENT [--kind NAME].")
    found = _status(file)
    if not accept and (found.untried or found.overall.evidence < LEAST_EVIDENCE):
        lack = (
            f"{count(len(found.untried), 'arm')} under the minimum of pulls"
            if found.untried
            else f"{count(found.overall.evidence, 'turn')} of evidence, and it takes {LEAST_EVIDENCE}"
        )
        tell(f"The policy is not settled ({lack}). Observe more turns, or give --accept.")
        raise typer.Exit(1)
    if agent:
        _move_markers(found.overall if kind is None else _kind(found, kind), agent, diff=diff, accept=accept)
    else:
        _write_policy(found, output, diff=diff)


def _write_policy(found: "Status", output: Path | None, *, diff: bool) -> None:
    from ctxopt.bandit import policy

    text = policy.policy_text(found)
    if not output:
        say_exactly(text)
        return
    path = absolute(output)
    before = current(path)
    old = policy.replaceable(path, before or b"")
    if "\r\n" in old:
        text = text.replace("\n", "\r\n")
    if old == text:
        tell(f"{shown(path)} is up to date.")
        return
    if not diff:
        replace_files({path: text.encode()}, expected={path: before})
        tell(f"Wrote {shown(path)}.")
    say_exactly(rewriting.diff({path: old}, {path: text}))


def _move_markers(kind: "KindStatus", agent: str, *, diff: bool, accept: bool) -> None:
    from ctxopt.bandit import policy

    snapshot, findings = read_agent(agent)
    require_valid(findings)
    selection, doubts = policy.settled_picks(kind, snapshot.sites, accept=accept)
    for doubt in doubts:
        tell(f"{doubt} Observe more turns with rewards, or give --accept.")
    changed = rewriting.selected(snapshot, selection)
    if not changed:
        tell("No marker moves.")
    elif not diff:
        rewriting.write(snapshot, changed)
        tell(f"Selected {as_typed(snapshot.sites, selection)}.")
    say_exactly(rewriting.diff(snapshot.sources, changed))


def _status(file: Path) -> "Status":
    from ctxopt.bandit import Bandit

    with Bandit(file) as bandit:
        return bandit.status()


def _kind(found: "Status", name: str) -> "KindStatus":
    if name not in found.kinds:
        raise InputError(f"No turn was of the kind {name!r}. The kinds: {', '.join(found.kinds) or 'none'}.")
    return found.kinds[name]
