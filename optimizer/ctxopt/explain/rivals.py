"""What the same case does under other selections: whether one passes, or brings the fact in."""

from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice, product
from math import inf

from ctxopt.core.case import Case
from ctxopt.core.errors import InputError
from ctxopt.core.files import shown
from ctxopt.core.outcome import Outcome
from ctxopt.core.selection import move, neighbours, pick_word
from ctxopt.core.site_names import short_names
from ctxopt.core.variant import Variant
from ctxopt.core.wording import count
from ctxopt.experiment.session import Session
from ctxopt.explain.facts import Fact
from ctxopt.explain.trail import Finding
from ctxopt.runtime.prompts import RETRY
from ctxopt.suite.scoring import judge_calls, similarity_checks
from ctxopt_parser.sites import Site

REPLAYED = 64  # selections looked up in the store for one case, those with the fewest changes first


async def flood(session: Session, case: Case, own: Outcome, found: Finding, *, probe: bool) -> Finding:
    """`found`, unless the case passes with less context."""
    unpaid: list[dict[str, str]] = []
    async for rival in _rivals(session, case, own, unpaid, buy=probe, most=_size(own)):
        if rival.passed and _size(rival) < _size(own):
            reason = f"A flood: the prompt held it, and the case passes with {_size(rival):,} characters"
            return _changed(session, own, rival, found, f"{reason} of prompts in place of {_size(own):,}.")
    if unpaid and not probe:
        return replace(found, fix=f"{found.fix} To rule out a flood, add --probe.")
    return found


async def passing(session: Session, case: Case, own: Outcome, found: Finding, *, probe: bool) -> Finding:
    """`found`, unless the case passes under another selection."""
    unpaid: list[dict[str, str]] = []
    async for rival in _rivals(session, case, own, unpaid, buy=probe):
        if rival.passed:
            return _changed(
                session, own, rival, found, "It passes with another candidate, which may fail other cases."
            )
    if unpaid and not probe:
        advice = f"To try {count(len(unpaid), 'other candidate')} on it, add --probe."
    else:
        advice = "No change at one site makes it pass." * bool(_reached(session, own))
    return replace(found, fix=f"{found.fix} {advice}".strip())


async def bringer(session: Session, case: Case, own: Outcome, found: Finding) -> Finding:
    """`found`, unless another pick brings its fact to the last call. This buys calls."""
    fact = Fact(found.fact or "")
    async for rival in _rivals(session, case, own, [], buy=True):
        if rival.calls and fact.within([rival.calls[-1].system, rival.calls[-1].user]):
            return _changed(session, own, rival, found, "Another pick brings it into the last prompt.")
    return found


def _changed(session: Session, own: Outcome, rival: Outcome, found: Finding, reason: str) -> Finding:
    sites, picks = session.snapshot.sites, rival.selection
    moved = [site for site in sites if picks[site.id] != own.selection[site.id]]
    moves = [move(site, own.selection[site.id], picks[site.id]) for site in moved]
    names = short_names(sites)
    words = " and ".join(f"`{pick_word(names[s.id], step)}`" for s, step in zip(moved, moves, strict=True))
    return replace(
        found,
        operation="select",
        reason=reason,
        fix=f"Pick {words}.",
        place=f"{shown(moved[0].path)}:{moved[0].line}",
        site=moved[0].id,
        candidate=moves[0],
    )


def _size(outcome: Outcome) -> int:
    """Retries are left out, or more context that needs none would count as less."""
    return sum(len(call.system) + len(call.user) for call in outcome.calls if RETRY not in call.user)


def _reached(session: Session, own: Outcome) -> list[Site]:
    return [site for site in session.snapshot.sites if own.reached is None or site.id in own.reached]


async def _rivals(
    session: Session, case: Case, own: Outcome, unpaid: list[dict[str, str]], *, buy: bool, most: float = inf
) -> AsyncIterator[Outcome]:
    """Scored outcomes: those that the store can give for nothing, then with `buy` the `unpaid`.

    `unpaid` gains the one-site changes that the store lacks, but for those known to reach `most` characters.
    """
    sites = _reached(session, own)
    singles = sum(len(neighbours(site, own.selection[site.id])) for site in sites)
    for change in islice(_changes(sites, own), max(REPLAYED, singles)):
        selection = own.selection | change
        try:
            replay = await session.evaluator.rehearse(Variant(selection), case)
        except InputError:  # such as a tool call that only this selection makes, and that is not allowed
            continue
        if replay and await _is_stored(session, case, replay):
            yield await session.evaluator.score(Variant(selection), case, replay)
        elif len(change) == 1 and not (replay and _size(replay) >= most):
            unpaid.append(selection)
    for selection in unpaid if buy else ():
        yield await session.evaluator.run(Variant(selection), case)


async def _is_stored(session: Session, case: Case, replay: Outcome) -> bool:
    if replay.error or not all(call.reused for call in replay.calls):
        return False
    is_paid = judge_calls(case) or similarity_checks(case)
    preview = await session.evaluator.preview(Variant(replay.selection), case) if is_paid else None
    return not (preview and preview.unpaid)


def _changes(sites: Sequence[Site], own: Outcome) -> Iterator[dict[str, str]]:
    others = {s.id: neighbours(s, own.selection[s.id]) for s in sites}
    others = {site: names for site, names in others.items() if names}
    for size in range(1, len(others) + 1):
        for ids in combinations(others, size):
            for names in product(*(others[site] for site in ids)):
                yield dict(zip(ids, names, strict=True))
