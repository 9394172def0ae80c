"""The one screen that ends a search."""

import shlex

from ctxopt.core.selection import changes, has_move, pick_word
from ctxopt.core.site_names import short_names
from ctxopt.report import commands, far_cheaper, figures, terminal
from ctxopt.report.console import indented_command, say
from ctxopt.searching.result import SearchRecord, Trial

_JUDGED = {"holdout": "holdout", "all-cases": "tested cases", "none": "searched cases"}
_ROWS = 8  # of a table that the report has whole
_OTHERS = 3  # on the front, beside the baseline and the pick
_WIDEST = 40  # characters of a move, which at a subset site may name many candidates


def show(record: SearchRecord) -> None:
    result = record.result
    terminal.verdict(record, result.verdict, result.reason)
    sides = [("baseline", result.baseline_side), ("pick", result.best_side)][
        : 1 + (result.best != result.baseline)
    ]
    terminal.scores(_JUDGED[result.test], sides, result.comparison)
    if result.verdict in ("inconclusive", "unchanged"):
        _candidates(record)
    _front(record)
    say()
    if advice := far_cheaper.advice(record):
        terminal.sentence(advice[0])
        say(indented_command(advice[1]))
    if result.settling:
        terminal.sentence(result.settling)
    terminal.sentence(f"Stopped: {record.stopped_reason}")
    terminal.footer(record.about, result.notes)
    _next(record)


def _candidates(record: SearchRecord) -> None:
    """Where no verdict speaks, the cases do."""
    sites, result = record.about.sites, record.result
    effects = [e for e in result.effects if e.outcomes and e.candidate != result.baseline[e.site]]
    by_id, names = {site.id: site for site in sites}, short_names(sites)
    effects.sort(key=lambda e: (not has_move(by_id[e.site], result.best[e.site], e.candidate), -e.gain.mean))
    rows = [
        (
            pick_word(names[e.site], _shortened(e.candidate)),
            figures.gain(e.gain),
            figures.signed(e.tokens) if record.about.metered else "unknown",
            terminal.some(e.wins, 2) or "-",
            terminal.some(e.losses, 2) or "-",
        )
        for e in effects[:_ROWS]
    ]
    if rows:
        say()
        terminal.table([("candidate", "estimated points", "tokens", "wins", "loses"), *rows])


def _front(record: SearchRecord) -> None:
    result = record.result
    others = [trial for trial in result.front if trial.selection not in (result.baseline, result.best)]
    if not others or not record.about.metered:
        return
    front = [t for t in result.front if t not in others[:-_OTHERS] or t == result.far_cheaper]
    priced = any(trial.usd for trial in front)

    def row(trial: Trial) -> tuple[str, ...]:
        moves = (
            move.rpartition("=") for move in changes(record.about.sites, trial.selection, result.baseline)
        )
        moved = shlex.join(f"{site}={_shortened(pick)}" for site, _, pick in moves) or "the baseline"
        cost = figures.per_thousand(trial.usd) if priced else figures.tokens(trial.tokens)
        return (
            moved + " (pick)" * (trial.selection == record.result.best),
            figures.score(trial.score),
            f"{trial.cases:,}",
            cost,
        )

    say()
    heading = ("best for their cost", "estimated score", "cases", "1,000 runs" if priced else "tokens")
    terminal.table([heading, *map(row, front)])


def _shortened(move: str) -> str:
    """The report has a long subset whole."""
    return move if len(move) <= _WIDEST or "," not in move else f"({move.count(',') + 1:,} candidates)"


def _next(record: SearchRecord) -> None:
    about, result = record.about, record.result
    report = (["report", *commands.flags(about.command, "--state")], "the evidence, for the pull request")
    if record.written:
        terminal.next_commands(report, (["flatten", about.agent, "-o", "dist"], "the release build"))
    elif record.doubts or commands.flags(about.command, "--baseline"):
        terminal.next_commands(report)
    elif record.diff:
        why = "take the best guess, as --accept does" if result.verdict == "inconclusive" else "write it"
        terminal.next_commands((["select", about.agent, *changes(about.sites, result.best)], why), report)
    else:
        explain = [
            "explain",
            about.agent,
            "--fixtures",
            about.fixtures,
            *commands.flags(about.command, *commands.SHARED),
        ]
        terminal.next_commands((explain, "why the failing cases fail"))
