"""Finds which of many candidates the search's cases need, by a trim, and so which to switch together."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ctxopt.core.case import Case
from ctxopt.core.jsontext import render
from ctxopt.core.selection import baseline
from ctxopt.core.site_names import short_names
from ctxopt.core.variant import Variant
from ctxopt.core.wording import count
from ctxopt.subsets.switches import Switch
from ctxopt.trim.pieces import Piece
from ctxopt.trim.problem import Problem
from ctxopt.trim.result import TrimResult
from ctxopt_parser.sites import Site

_MOST_SINGLE = 8  # additions to a site that are weighed one by one
_MOST_NAMED = 20  # in a note


def _id(site: Site, name: str) -> str:
    return f"{site.id}={name}"


def _stand_in(site: Site) -> str:
    """Stays when all else is dropped: providers refuse an empty list of tools, or an empty message."""
    return next(iter(site.picked(site.pick)), site.candidates[0].name)


@dataclass(frozen=True, kw_only=True)
class Needs(Problem):
    """The pieces are all the candidates of `sites`, selected or not. Other sites keep their picks."""

    sites: Sequence[Site]
    selected: frozenset[str]  # pieces

    @classmethod
    def of(cls, sites: Sequence[Site], every: Sequence[Site], cases: Sequence[Case]) -> "Needs":
        # A candidate's size is unknown until it is run, so all count alike.
        pieces = [
            Piece(id=_id(site, c.name), label=c.name, text=c.source or "", tokens=1.0)
            for site in sites
            for c in site.candidates
        ]
        return cls(
            pieces=pieces,
            kept=frozenset(),
            guarded=frozenset(),
            written=None,
            cases=cases,
            holds=lambda _: None,
            words=lambda case: render([case.input, case.expected]),
            replay=False,
            selection=baseline(every),
            sites=sites,
            selected=frozenset(_id(site, name) for site in sites for name in site.picked(site.pick)),
        )

    def without(self, dropped: frozenset[str]) -> Variant:
        picks = {
            site.id: ",".join(c.name for c in site.candidates if _id(site, c.name) not in dropped)
            or _stand_in(site)
            for site in self.sites
        }
        return Variant({**self.selection, **picks})

    def rank(self, piece: Piece) -> int:
        """Of two candidates that would do, the one that is selected stays."""
        return piece.id not in self.selected

    def switches(self, found: TrimResult) -> Iterator[Switch]:
        """One drops what no case needed, and others add what is needed. What was not tested stays."""
        unneeded = {*found.dropped, *found.suggested}
        for site in self.sites:
            picked = site.picked(site.pick)
            dropped = [name for name in picked if _id(site, name) in unneeded]
            added = [name for name in self.needed(found)[site.id] if name not in picked]
            groups = [[name] for name in added] if len(added) <= _MOST_SINGLE else [added]
            if all(_id(site, c.name) in unneeded for c in site.candidates):  # the stand-in was never left out
                groups.append([_stand_in(site)])
                dropped = dropped[1:]
            yield from (Switch(site, tuple(names)) for names in (dropped, *groups) if names)

    def needed(self, found: TrimResult) -> dict[str, dict[str, tuple[str, ...]]]:
        """By site and candidate, some cases that need it."""
        return {
            site.id: {
                c.name: tuple(need.case for need in needs)
                for c in site.candidates
                if (needs := found.needed.get(_id(site, c.name)))
            }
            for site in self.sites
        }

    def notes(self, found: TrimResult, every: Sequence[Site]) -> Iterator[str]:
        is_capped = found.stopped in ("max-calls", "max-usd")
        for site in self.sites:
            needed = self.needed(found)[site.id]
            named = ", ".join(f"{name} (case {cases[0]})" for name, cases in [*needed.items()][:_MOST_NAMED])
            name = shlex.quote(short_names(every)[site.id])
            more = ", and others" * (len(needed) > _MOST_NAMED)
            untested = sum(_id(site, c.name) in found.untested for c in site.candidates)
            yield (
                f"Of {count(len(site.candidates), 'candidate')} at {name}, the search's "
                f"cases showed a need for {f'{len(needed):,}: {named}{more}' if needed else 'none'}."
                + " The cap ended that search, so others may be needed too." * is_capped
                + f" Too few cases went well to test {untested:,}, which stay as they are." * bool(untested)
            )
        if found.dropped and found.unseen > 1 and not is_capped:
            yield f"A candidate that fewer than 1 in {found.unseen:,} cases need could have gone unseen."
