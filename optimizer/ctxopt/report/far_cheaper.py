"""Points out a selection that costs far less than a search's pick, and scores nearly as well."""

import shlex

from ctxopt.core.selection import changes
from ctxopt.core.wording import count
from ctxopt.experiment.verdict import points
from ctxopt.report import commands
from ctxopt.searching.result import SearchRecord


def advice(record: SearchRecord) -> tuple[str, list[str]] | None:
    """A sentence, and the command that it ends by offering."""
    about, result = record.about, record.result
    if not (about.metered and (other := result.far_cheaper)):
        return None
    gap, saved = result.pick.score.mean - other.score.mean, 1 - result.cost(other) / result.cost(result.pick)
    moves = changes(about.sites, other.selection, result.best)
    rival, when = (
        ("the baseline", "the source") if result.best == result.baseline else ("the pick", "the pick")
    )
    sentence = (
        f"With {shlex.join(moves)}, {rival} would cost {saved * 100:.0f} % less. "
        f"From {count(other.cases, 'case')}, it seems to score {points(abs(gap))} "
        f"{'lower' if gap > 0 else 'higher'}. With {when} committed, this compares the two on every case:"
    )
    selects = (word for move in moves for word in ("--select", move))
    flags = commands.flags(about.command, *commands.SHARED)
    return sentence, [
        "eval",
        about.agent,
        "--fixtures",
        about.fixtures,
        *selects,
        "--against",
        "HEAD",
        *flags,
    ]
