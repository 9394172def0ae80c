"""The record of a finished run: all that a report needs, as the store keeps it."""

import operator
import time
from collections.abc import Iterable
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import msgspec

from ctxopt.agents.checked_tools import unoffered_tools
from ctxopt.agents.loading import fingerprint, target_name
from ctxopt.core.calls import Spending
from ctxopt.core.case import Case
from ctxopt.core.errors import InputError
from ctxopt.core.files import shown
from ctxopt.core.outcome import Outcome
from ctxopt.experiment.session import Session
from ctxopt.store.store import Store
from ctxopt.suite.loading import Suite
from ctxopt_parser.sites import Site

VERSION = 3  # each adds fields with defaults, so a record of an earlier version reads as it is


@dataclass(frozen=True, slots=True, kw_only=True)
class About:
    """What was run, and on what."""

    run: str
    command: str  # reproduces the run
    finished: float  # Unix time
    agent: str
    fixtures: str
    source_hash: str
    suite_hash: str
    imported: dict[str, str]  # each `import llm` name, and its URI in the source
    models: dict[str, str]  # and the URI that answered for it
    versions: dict[str, list[str]]  # for each URI that was called, the versions that its replies name
    reused_between: tuple[float, float] | None  # when the oldest and newest reused replies were bought
    spending: Spending
    metered: bool  # False: some calls bypassed ctxopt, so `spending` is incomplete and caps did not hold
    sites: tuple[Site, ...]
    cases: tuple[Case, ...]  # those with an outcome in the record
    notes: tuple[str, ...]  # part of the result
    warnings: tuple[str, ...]
    judge: str | None = None  # the one model that graded every answer; None if no check asked one
    files: tuple[str, ...] = ()  # the sources that were read, which no report may be written over

    @property
    def is_log(self) -> bool:
        """Whether the cases are recorded calls, and scores are agreement with them."""
        return self.agent == self.fixtures


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)  # `asyncio.run` takes the repr of its result
class Record:
    kind: ClassVar[str]  # under which it is stored
    about: About


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class ChangeRecord(Record):
    """Of a command that may write."""

    diff: str
    written: bool = False
    refusal: str | None = None  # why a change that was due to be written was not
    doubts: tuple[
        str, ...
    ] = ()  # why the verdict may not hold for the changed files; --accept overrules them
    commit: str | None = None  # of git, if one holds the files as they were before the change

    def with_advice(self, stopped: str, reason: str) -> str:
        """Why the run stopped and, if at a cap, what raising it would do."""
        if stopped not in ("max-calls", "max-usd"):
            return reason
        advice = "Raise it, and the same command continues."
        reason = reason.removesuffix(f" {advice}")  # version 1 stored it
        return (
            f"{reason} The files have now changed, so the next command is a new run."
            if self.written
            else f"{reason} {advice}"
        )


_R = TypeVar("_R", bound=Record)


async def about(session: Session, suite: Suite, outcomes: Iterable[Outcome]) -> About:
    await session.meter.drain()
    assert session.run is not None
    snapshot, evaluator = session.snapshot, session.evaluator
    ids = {outcome.case for outcome in outcomes}
    notes = [*session.notes, *suite.notes, *sorted(evaluator.caveats.notes)]
    warnings = [*session.meter.warnings, *filter(None, [evaluator.caveats.length_bias.warning()])]
    for name, uri in session.models.items():
        if uri != snapshot.models[name]:
            notes.append(
                f"Measured on {uri}, not on the agent's own {snapshot.models[name]}. "
                "Another model may prefer other context."
            )
    if snapshot.language == "python":  # whose own model is known only as it asks
        notes += [
            f"Measured on {uri}, whatever the agent asked for. Another model may prefer other context."
            for uri in session.meter.overrides.values()
            if uri in evaluator.versions
        ]
    for model, versions in evaluator.versions.items():
        if len(versions) > 1:
            warnings.append(
                f"Replies for {model} come from {len(versions)} versions ({', '.join(sorted(versions))}), "
                "so differences may be the model's. --fresh asks the present one again."
            )
    if snapshot.language == "python" and evaluator.metered:
        warnings += unoffered_tools(evaluator.offered_tools, suite)
    if not (evaluator.metered or evaluator.has_own_cache):
        warnings.append(
            "The agent's calls bypassed ctxopt: their number and cost are unknown, and no cap held."
        )
    return About(
        run=session.run.id,
        command=session.options.command,
        finished=time.time(),
        agent=target_name(snapshot),
        fixtures=shown(suite.path),
        source_hash=fingerprint(snapshot),
        suite_hash=suite.digest,
        imported=snapshot.models,
        models=session.models,
        versions={model: sorted(versions) for model, versions in evaluator.versions.items()},
        reused_between=evaluator.reused_between,
        spending=replace(session.meter.spending),
        metered=evaluator.metered,
        sites=snapshot.sites,
        cases=tuple(case for case in suite.cases if case.id in ids),
        notes=tuple(dict.fromkeys(notes)),
        warnings=tuple(warnings),
        judge=evaluator.judge if evaluator.has_judged else None,
        files=tuple(map(shown, (*snapshot.sources, *snapshot.files, *suite.files))),
    )


def save(session: Session, record: Record) -> None:
    assert session.run is not None
    data = msgspec.to_builtins(_lighter(record), enc_hook=str)
    session.run.finish({"version": VERSION, "kind": record.kind, "record": data})


def _lighter(value: Any) -> Any:
    """With each call as a record keeps it. Only what changes is copied."""
    if isinstance(value, Outcome):
        if value.turns:  # the conversation has their calls
            value = replace(value, turns=tuple(replace(turn, calls=()) for turn in value.turns))
        heavy = any(call.turns or call.tools for call in value.calls)
        return replace(value, calls=tuple(call.for_record() for call in value.calls)) if heavy else value
    if isinstance(value, tuple):
        items = tuple(map(_lighter, value))
        return value if all(map(operator.is_, items, value)) else items
    if not is_dataclass(value) or isinstance(value, type | About):
        return value
    old = {field.name: getattr(value, field.name) for field in fields(value)}
    changed = {name: new for name, item in old.items() if (new := _lighter(item)) is not item}
    return replace(value, **changed) if changed else value


def load(store: Store, run: str | None, *types: type[_R]) -> _R:
    """The run whose id starts so; by default, the latest that has a record."""
    stored, by_kind = store.record(run), {kind.kind: kind for kind in types}
    if stored.get("kind") not in by_kind:
        raise InputError("That run keeps no report. `ctxopt cache info` lists the runs.")
    if stored["version"] > VERSION:
        raise InputError(
            f"That run's record has format {stored['version']}, and this ctxopt reads "
            f"up to {VERSION}. Upgrade ctxopt."
        )
    try:
        return msgspec.convert(stored["record"], by_kind[stored["kind"]], dec_hook=lambda _, text: Path(text))
    except msgspec.ValidationError as error:
        raise InputError(
            f"That run's record is damaged ({error}). Its command makes it again, from stored replies."
        ) from None
