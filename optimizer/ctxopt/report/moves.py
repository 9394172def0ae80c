"""Each marker that moved: in words, and with its own evidence."""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ctxopt.core.selection import has_move, move, pick_word
from ctxopt.core.site_names import short_names
from ctxopt.core.wording import count
from ctxopt.experiment.measures import Interval
from ctxopt.report import figures
from ctxopt.searching.result import SearchRecord
from ctxopt_parser.sites import Candidate, Site


class Code(str):
    """A name, an expression or a value: shown as it is, in a fixed-width face."""


Line: TypeAlias = Sequence[str]  # pieces of one sentence, some of them Code


@dataclass(frozen=True, slots=True)
class Evidence:
    move: str  # SITE=NAME
    sentence: str
    wins: Sequence[str] = ()  # ids of cases
    losses: Sequence[str] = ()


def in_words(
    before: Sequence[Site],
    sites: Sequence[Site],
    picks: Mapping[str, str],
    verb: str,
    pinned: Container[str] = (),
) -> Iterator[Line]:
    """Sites that came or went are left to the diff."""
    earlier, names = {site.id: site for site in before}, short_names(sites)
    for site in sites:
        if not (was := earlier.get(site.id)) or was.is_subset != site.is_subset:
            continue
        start = (
            Code(names[site.id]),
            " (by --pin, untested)" * (site.id in pinned) + f": {_subject(site, verb)} ",
        )
        if site.is_subset:
            yield from _subset_change(start, was, site, picks[site.id])
            continue
        old, new = was.candidate(was.pick), site.candidate(picks[site.id])
        if (old.source, old.limit) == (new.source, new.limit) and (old == new or before is not sites):
            continue
        if old.source is None:
            yield *start, *_content(new), ", where it saw nothing."
        elif old.source == new.source and old.limit:
            whole = "all of " * (not new.limit)
            yield *start, whole, *_content(new), f", where it saw up to {old.limit:,} characters."
        else:
            yield *start, *_content(new), ", in place of ", *_content(old), "."


def _subject(site: Site, verb: str) -> str:
    """A Python candidate may be a count or a switch, which the model never sees."""
    if site.path.suffix == ".py":
        return "the agent " + verb.replace("see", "use").replace("saw", "used")
    return f"the model {verb}"


def _content(candidate: Candidate) -> Line:
    if candidate.source is None:
        return ("nothing here",)
    size = f"up to {candidate.limit:,} characters of " if candidate.limit else ""
    if first := re.fullmatch(r"([\w.]+)\[0\]", candidate.source):
        return f"{size}the first item of ", Code(first[1])
    return size, Code(candidate.source)


def _subset_change(start: Line, was: Site, site: Site, pick: str) -> Iterator[Line]:
    old, new = was.picked(was.pick), site.picked(pick)
    added, dropped = [n for n in new if n not in old], [n for n in old if n not in new]
    if not (added or dropped):
        return
    line = [*start, f"{len(new):,} of {count(len(site.candidates), 'candidate')}"]
    line += [": ", Code(", ".join(new)), "."] if new else ["."]
    for word, names in (("Added", added), ("Dropped", dropped)):
        line += [f" {word}: ", Code(", ".join(names)), "."] * bool(names)
    yield line


def evidence(record: SearchRecord, won: Sequence[str], lost: Sequence[str]) -> Iterator[Evidence]:
    """`won` and `lost` are the tested cases. A move that is the only one has the test as its evidence."""
    result, sites = record.result, record.about.sites
    by_id, names = {site.id: site for site in sites}, short_names(sites)
    for id, pick in record.held.items():
        if pick != by_id[id].pick:
            word = pick_word(names[id], move(by_id[id], by_id[id].pick, pick))
            yield Evidence(word, "Set by --pin on both sides, and so not tested.")
    effects = [
        effect
        for effect in result.effects
        if result.best[effect.site] != result.baseline[effect.site]
        and has_move(by_id[effect.site], result.best[effect.site], effect.candidate)
    ]
    for effect in effects:
        word = pick_word(names[effect.site], effect.candidate)
        tokens = effect.tokens if record.about.metered else None
        if len(effects) == 1 and (seen := result.comparison):
            before, after = (side and side.tokens for side in (result.baseline_side, result.best_side))
            tokens = after - before if before and after else None
            yield Evidence(word, _worth("In the test", seen.gain, tokens), won, lost)
        else:
            basis = f"Estimated from {count(effect.outcomes, 'run')}, with the other changes made"
            yield Evidence(word, _worth(basis, effect.gain, tokens), effect.wins, effect.losses)


def _worth(basis: str, gain: Interval, tokens: float | None) -> str:
    cost = "" if tokens is None else f", and {figures.signed(tokens)} tokens a run"
    doubt = "" if gain.low > 0 else " No gain of its own is shown."
    return f"{basis}: {figures.gain(gain)} points{cost}.{doubt}"
