"""What can be known before a call is sent: the split, what it can show, and what the search may cost."""

import math
import random
from collections.abc import Callable, Sequence
from statistics import fmean

from ctxopt.core.case import Case
from ctxopt.core.protocols import Evaluator, Journal, Preview
from ctxopt.core.selection import Selection
from ctxopt.core.variant import Variant
from ctxopt.core.wording import count
from ctxopt.experiment import split, verdict
from ctxopt.experiment.allocation import CallAllocation
from ctxopt.experiment.holdout import MOST_JUDGED
from ctxopt.experiment.intervals import least_margin
from ctxopt.experiment.measures import Estimate
from ctxopt.experiment.options import DEFAULT_CALLS
from ctxopt.experiment.split import Split
from ctxopt.experiment.verdict import FEWEST_WINS, points
from ctxopt.searching import all_cases
from ctxopt.searching.journal import has_begun
from ctxopt.searching.loop import SearchLoop
from ctxopt.searching.options import SearchOptions
from ctxopt.searching.result import EARLIER_CANDIDATES
from ctxopt.searching.space import Space

_PREVIEWS = 24
_ACCEPT = "the result is a best guess, which --accept writes"


def design(
    space: Space,
    cases: Sequence[Case],
    sides: Split,
    allocation: CallAllocation,
    options: SearchOptions,
    journal: Journal | None,
) -> tuple[Split, bool]:
    """The split to use, and whether the test is on all cases. A run keeps its first choice."""
    whole = split.split(cases, 0)
    if options.holdout is not None or not all_cases.suits(space, whole.search):
        return sides, False
    if sides.holdout and has_begun(journal, space, sides, options):
        return sides, False
    is_paid = all_cases.size(space, whole.search, allocation) == len(whole.search)
    if is_paid or (sides.holdout and has_begun(journal, space, whole, options)):
        return whole, True
    return sides, False


async def previews(
    space: Space, sides: Split, evaluator: Evaluator, variant: Callable[[Selection], Variant]
) -> list[Preview]:
    """The baseline and some random selections, on a few of the search's cases."""
    rng, found = random.Random(0), []
    for index in range(_PREVIEWS):
        choice = tuple(map(rng.randrange, space.sizes)) if index % 3 else space.baseline
        case = sides.search[index % len(sides.search)].cases[0]
        preview = await evaluator.preview(variant(space.selection(choice)), case)
        if preview is None:
            return []
        found.append(preview)
    return found


def outlook(sides: Split, judged: int, options: SearchOptions) -> str:
    """Which verdicts this many held-out inputs can reach, and what would put the others within reach."""
    if not options.share:
        return f"With --holdout 0 every case goes to the search, and no verdict can be shown: {_ACCEPT}."
    reachable, held = verdict.reachable(judged, options.margin), len(sides.holdout)
    if not reachable and held >= FEWEST_WINS:
        return f"The caps are too low to judge {FEWEST_WINS} held-out cases, so {_ACCEPT}."
    if not reachable:
        rest = "every other case goes" if held else "every case goes"
        if any(len(group.inputs) > 1 for group in sides.search):
            groups = count(len(sides.search) + held, "group")
            return f"A verdict needs {FEWEST_WINS} held-out groups, and there are {groups} in all: {_ACCEPT}."
        return (
            f"A verdict needs at least {FEWEST_WINS} held-out cases, which takes a suite of about "
            f"{math.ceil(FEWEST_WINS / options.share)} distinct inputs. "
            f"So {rest} to the search, and {_ACCEPT}."
        )
    cases = count(judged, "held-out group" if any(g.inputs[1:] for g in sides.holdout) else "held-out case")
    if "cheaper" in reachable:
        return f"{cases} can show `better`, or `cheaper` at a margin of {points(options.margin)}."
    least = math.ceil(least_margin(judged) * 100)
    text = f"{cases} can show `better`. A pick that only ties is `cheaper` at --margin {least} or more."
    if not options.margin:
        return text
    needed = verdict.cases_for_margin(options.margin)
    more = "higher caps" if held >= needed else f"a suite of about {math.ceil(needed / options.share)}"
    if needed > MOST_JUDGED:
        return (
            f"{text} At most {MOST_JUDGED} are ever judged, too few for a margin of {points(options.margin)}."
        )
    return f"{text} A margin of {points(options.margin)} takes {needed} held-out cases: {more}."


def all_cases_outlook(loop: SearchLoop, size: int) -> str:
    """What the test can show of a pick that moves one marker."""
    share, margin = all_cases.share(loop.space, 1), loop.options.margin
    unit = "group" if any(group.inputs[1:] for group in loop.split.search) else "case"
    since = f", {EARLIER_CANDIDATES}" * bool(loop.options.deleted)
    if size < len(loop.split.search):
        whole = count(len(loop.split.search), unit)
        return f"The caps pay for a test on only {size:,} of {whole}. {_calls_for_all(loop)}"
    text = (
        f"The test is on {count(size, unit)}, with none held out, and allows for the choice among "
        f"{math.prod(loop.space.tried_sizes):,} selections{since}. "
        f"One move is `better` from {verdict.fewest_wins(share)} clear wins and no loss"
    )
    least = least_margin(max(size, 1), share)
    if least <= margin:
        return f"{text}, or `cheaper` if it ties throughout."
    more = f"; {points(margin)} takes {verdict.cases_for_margin(margin, share):,} {unit}s" if margin else ""
    return f"{text}. If it only ties, it is `cheaper` at --margin {math.ceil(least * 100)} or more{more}."


def _all_cases_advice(loop: SearchLoop) -> list[str]:
    """For a new run that only its caps keep from the stronger test."""
    if (
        loop.on_all_cases
        or loop.journal.jobs
        or loop.options.holdout is not None
        or not all_cases.suits(loop.space, (*loop.split.search, *loop.split.holdout))
    ):
        return []
    return [f"{_calls_for_all(loop)} It can show more than a holdout."]


def _calls_for_all(loop: SearchLoop) -> str:
    runs = all_cases.runs_for_all(loop.space, (*loop.split.search, *loop.split.holdout))
    calls = math.ceil(runs * loop.allocation.judged_weight * loop.allocation.each.calls)
    return f"A test on all cases takes caps that pay for about {count(calls, 'call')}."


def savings_outlook(loop: SearchLoop) -> str:
    """Why moves that only save were not tested."""
    sides, options = loop.split, loop.options
    if loop.on_all_cases:
        if not options.margin:
            return "No test can rule out every loss: it takes a wider --margin."
        needed = verdict.cases_for_margin(options.margin, all_cases.share(loop.space, 1))
        return f"Once the gain is written, another search can test them. That takes {needed:,} cases or more."
    if not options.margin or (needed := verdict.cases_for_margin(options.margin)) > MOST_JUDGED:
        return f"No holdout can rule out a loss of {points(options.margin)}: it takes a wider --margin."
    more = (
        "higher caps"
        if len(sides.holdout) >= needed
        else f"a suite of about {math.ceil(needed / options.share)}"
    )
    return f"Ruling out a loss of {points(options.margin)} from them takes {needed} held-out cases: {more}."


def estimate(loop: SearchLoop, seen: Sequence[Preview]) -> Estimate:
    """The most that the search expects to buy: it may stop sooner."""
    space, sides, allocation, options = loop.space, loop.split, loop.allocation, loop.options
    judged, finished = loop.to_judge, loop.journal.standing(loop.evaluator.caps)
    if finished and loop.on_all_cases and finished.pick != space.baseline:
        judged = len(finished.judged)
    notes = [
        all_cases_outlook(loop, judged) if loop.on_all_cases else outlook(sides, judged, options),
        *_all_cases_advice(loop),
        *sides.notes,
    ]
    unpaid = options.repeats * fmean([preview.unpaid for preview in seen] or [1])  # calls a job
    jobs = min(space.size * len(sides.search), 10**9) * loop.job_size
    jobs += 0 if loop.on_all_cases else loop.holdout.runs(judged)
    limit = allocation.runs_left * allocation.each.calls if allocation.runs_left < math.inf else DEFAULT_CALLS
    calls = 0 if finished else round(min(jobs * unpaid, limit))
    previewed = max(1, sum(preview.calls for preview in seen))
    priced = bool(seen) and all(preview.usd is not None for preview in seen)
    return Estimate(
        calls=calls,
        prompt_tokens=calls * sum(p.prompt_tokens for p in seen) // previewed if seen else None,
        output_tokens=calls * sum(p.output_tokens for p in seen) // previewed if seen else None,
        usd=calls * allocation.each.usd / max(allocation.each.calls, 1) if priced else None,
        notes=tuple(notes),
    )
