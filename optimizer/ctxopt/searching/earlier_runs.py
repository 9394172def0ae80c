"""What earlier runs on these cases may have taught the source, which a test on all of them must allow for."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import msgspec

from ctxopt.agents.loading import target_name
from ctxopt.core.case import Case
from ctxopt.core.errors import InputError
from ctxopt.experiment import split
from ctxopt.experiment.record import About
from ctxopt.experiment.session import Session
from ctxopt.searching.options import SearchOptions
from ctxopt_parser.sites import Site


def allowed_for(
    session: Session, sites: Sequence[Site], cases: Sequence[Case], options: SearchOptions
) -> SearchOptions:
    """A playbook is written from the cases. And deleting the candidates that lost is a choice among them.

    So is holding a site that was searched before. `sites` are as they are to be searched.
    """
    if options.holdout is not None:
        return options
    present = {site.id: {c.name for c in site.candidates} for site in sites}
    deleted: dict[str, set[str]] = {}
    for kind, searched in _earlier(session, cases):
        if kind != "search":
            return replace(options, holdout=options.share)
        for site in searched:
            kept = present.get(site.id, set() if site.is_subset else {site.pick})
            for name in {candidate.name for candidate in site.candidates} - kept:
                deleted.setdefault(f"{site.id}={name}" if site.is_subset else site.id, set()).add(name)
    return replace(options, deleted={site: len(names) for site, names in deleted.items()})


def _earlier(session: Session, cases: Sequence[Case]) -> Iterator[tuple[str, list[Site]]]:
    agent, inputs = target_name(session.snapshot), set(map(split.key, cases))
    for run in session.store.runs():
        if run.finished and (run.kind == "search" or run.kind.startswith("playbook")):
            with suppress(InputError, LookupError, msgspec.ValidationError):  # damaged
                stored = session.store.record(run.id)["record"]
                about = msgspec.convert(stored["about"], About, dec_hook=lambda kind, text: kind(text))
                if about.agent == agent and not inputs.isdisjoint(map(split.key, about.cases)):
                    yield run.kind, [site for site in about.sites if site.id not in stored.get("held", ())]
