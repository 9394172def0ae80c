"""What a report says, whether as Markdown or as a page."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, TypeAlias

from ctxopt.core.wording import count
from ctxopt.evaluating.result import EvalRecord
from ctxopt.experiment.measures import Comparison, Side, Verdict
from ctxopt.experiment.record import About, ChangeRecord
from ctxopt.playbook.result import PlaybookRecord
from ctxopt.report import cases, commands, far_cheaper, figures, moves, summary, trim_summary
from ctxopt.report.console import brief
from ctxopt.report.eval_screen import carry_over_rows, carry_over_verdict
from ctxopt.report.moves import Code, Line
from ctxopt.report.records import AnyRecord
from ctxopt.searching.result import SearchRecord
from ctxopt.trim.record import TrimRecord

Tone: TypeAlias = Literal["good", "bad", "unsure", "plain"]
Table: TypeAlias = Sequence[Sequence[str]]  # the first row is the heading

_TONES: dict[str, Tone] = {"better": "good", "cheaper": "good", "inconclusive": "unsure"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Outline:
    kind: str  # the command
    about: About
    verdict: str
    tone: Tone
    lead: str  # the verdict in a sentence or three
    caveats: Sequence[str]
    reasons: Sequence[str]  # the rest of the verdict
    changes_title: str
    changes: Sequence[Line]
    evidence: Sequence[moves.Evidence] = ()
    diff: str
    columns: Sequence[cases.Column]
    rows: Sequence[cases.Row]
    scope: str  # which cases the figures are for
    comparison: Comparison | None
    carry_over: Table = ()
    notes: Sequence[str]  # caveats among them
    reproduction: commands.Reproduction
    rewrote: bool = False  # the source is no longer the one that was run
    trim: TrimRecord | None = None  # whose pieces are to be shown

    @property
    def cost(self) -> str:
        return summary.cost(self.about, self.columns)

    @property
    def other_notes(self) -> list[str]:
        return [note for note in self.notes if note not in self.caveats]

    @property
    def totals(self) -> Table:
        names = ("Score out of 100 (95 % interval)", "Cases scored", "Tokens a run", "Cost of 1,000 runs")
        figures_of = (_side_figures(column.side) for column in self.columns)
        return [["", *(column.name for column in self.columns)], *zip(names, *figures_of, strict=True)]

    @property
    def gain(self) -> str:
        if not (seen := self.comparison):
            return ""
        low, mean, high = (100 * x for x in (seen.gain.low, seen.gain.mean, seen.gain.high))
        return (
            f"The score moves by {figures.signed(mean, 1)} points "
            f"(95 % interval {figures.signed(low)} to {figures.signed(high)}): "
            f"{seen.wins:,} won, {seen.losses:,} lost, {seen.ties:,} tied."
        )

    @property
    def facts(self) -> list[tuple[str, Line]]:
        """What it takes to check the run, the command aside."""
        about = self.about
        oldest = about.reused_between[0] if about.reused_between else None
        calls = figures.calls(about.spending, metered=about.metered, oldest=oldest, now=about.finished)
        when = " as it was before this change" if self.rewrote else ""
        finished = datetime.fromtimestamp(about.finished, UTC).strftime("%Y-%m-%d %H:%M UTC")
        is_log = about.is_log
        files = ("the prompt's files",) if is_log else (Code(about.agent),)
        when = when.replace("it was", "they were") if is_log else when
        return [
            *(("Model", line) for line in _models(about)),
            *([("Judge", (Code(about.judge),))] if about.judge else []),
            ("Source", (*files, f"{when}, hash ", Code(about.source_hash))),
            ("Log" if is_log else "Suite", (Code(about.fixtures), ", hash ", Code(about.suite_hash))),
            ("Calls", (calls,)),
            ("Run", (Code(about.run), f", finished {finished}")),
        ]


def outline(record: AnyRecord) -> Outline:
    if isinstance(record, PlaybookRecord):
        return _of_playbook(record)
    if isinstance(record, TrimRecord):
        return _of_trim(record)
    return _of_search(record) if isinstance(record, SearchRecord) else _of_eval(record)


def _of_search(record: SearchRecord) -> Outline:
    result, about, columns = record.result, record.about, cases.columns(record)
    rows, notes = cases.rows(about.cases, columns), [*about.warnings, *about.notes, *result.notes]
    if advice := far_cheaper.advice(record):
        notes.append(f"{advice[0]} `{shlex.join(['ctxopt', *advice[1]])}`")
    judged = count(len(result.judged), "case")
    seen = {
        "holdout": "never saw",
        "all-cases": "saw, which the test allows for",
        "none": "saw, which proves nothing",
    }[result.test]
    verb = "now sees" if record.written else "would see"
    untested = result.test == "none" and result.best != result.baseline
    won = [row.case.id for row in rows if row.improved]
    lost = [row.case.id for row in rows if row.status == "worse"]
    return Outline(
        kind="search",
        about=about,
        verdict=result.verdict.capitalize(),
        tone=_tone(record, result.verdict),
        lead=summary.of_search(record, columns, rows),
        caveats=[
            *summary.of_writing(record, result.verdict),
            *["The change was chosen on the same cases that score it, which flatters it."] * untested,
            *summary.caveats(about, result.notes, rows),
        ],
        reasons=[result.reason, *filter(None, [result.settling])],
        changes_title="What changed" if record.written else "The change, which was not written",
        changes=list(moves.in_words(about.sites, about.sites, result.best, verb, pinned=record.held)),
        evidence=list(moves.evidence(record, won, lost)),
        diff=record.diff,
        rewrote=record.written,
        columns=columns,
        rows=rows,
        scope=f"{judged} that the search {seen}",
        comparison=result.comparison,
        notes=[*notes, f"The search ran on {count(result.search_cases, 'case')}. {record.stopped_reason}"],
        reproduction=commands.reproduction(record),
    )


def _of_playbook(record: PlaybookRecord) -> Outline:
    about, found, columns = record.about, record.judgement, cases.columns(record)
    rows = cases.rows(about.cases, columns)
    lead = summary.of_change(about, columns, found.verdict)
    judged = count(side.cases if (side := columns[-1].side) else 0, "case")
    seen = "that learning never saw" if found.on_holdout else "that learning saw, which proves nothing"
    changes: list[Line] = [(Code(record.path), f": from {record.before} to {record.after}.")] * bool(
        record.diff
    )
    changes += [
        (Code(e.id), f" goes. Its estimated points: {figures.gain(e.gain)}.")
        for e in record.effects
        if e.removed
    ]
    notes = [
        *about.warnings,
        *about.notes,
        *record.notes,
        record.with_advice(record.stopped, record.stopped_reason),
    ]
    return Outline(
        kind="playbook learn" if record.learning else "playbook prune",
        about=about,
        verdict=(found.verdict or "online").capitalize(),
        tone=_tone(record, found.verdict),
        lead=lead or found.reason,
        caveats=[*summary.of_writing(record, found.verdict), *summary.caveats(about, record.notes, rows)],
        reasons=[found.reason] * bool(lead),
        changes_title="What changed" if record.written else "The playbook, which was not written",
        changes=changes,
        diff=record.diff,
        rewrote=record.written,
        columns=columns,
        rows=rows,
        scope=f"{judged} {seen}" if found.verdict and side else judged,
        comparison=found.comparison,
        notes=notes,
        reproduction=commands.reproduction(record),
    )


def _of_trim(record: TrimRecord) -> Outline:
    about, result, found = record.about, record.result, record.result.judgement
    columns, unit = cases.columns(record), "call" if record.about.is_log else "case"
    rows = cases.rows(about.cases, columns)
    lead = summary.of_change(about, columns, found.verdict, result.margin)
    by_hand = {piece.id for piece in record.to_remove}
    gone = "deleted" if record.written else "would be deleted"
    changes: list[Line] = [
        (Code(p.label), f" ({p.tokens:,.0f} tokens): {'remove it yourself' if p.id in by_hand else gone}.")
        for p in trim_summary.with_status(record, "dropped")
    ]
    seen = "never saw" if found.on_holdout else "saw, which proves nothing"
    some = f"This report lists {len(rows):,} of {count(result.looked_at, f'judged {unit}')}, losses first."
    return Outline(
        kind="trim",
        about=about,
        verdict=str(found.verdict).capitalize(),
        tone=_tone(record, found.verdict),
        lead=lead or found.reason,
        caveats=[
            *summary.of_writing(record, found.verdict),
            *summary.caveats(about, result.notes, ()),
            *trim_summary.not_written(record),
        ],
        reasons=[*[found.reason] * bool(lead), *trim_summary.findings(record)],
        changes_title="What was deleted" if record.written else "The deletion, which was not written",
        changes=changes,
        diff=record.diff,
        rewrote=record.written,
        columns=columns if found.before or found.after else (),
        rows=rows,
        scope=f"{count(result.looked_at, unit)} that the search {seen}",
        comparison=found.comparison,
        notes=[
            *about.warnings,
            *about.notes,
            *result.notes,
            *[some] * (len(rows) < result.looked_at),
            f"The search ran on {count(result.searched_cases, unit)}. {record.stopped_reason}",
        ],
        reproduction=commands.reproduction(record),
        trim=record,
    )


def _tone(record: ChangeRecord, verdict: Verdict | None) -> Tone:
    return "unsure" if record.doubts else _TONES.get(verdict or "", "plain")


def _of_eval(record: EvalRecord) -> Outline:
    about, own, against, columns = record.about, record.evaluation, record.against, cases.columns(record)
    verdict, tone = _eval_verdict(record)
    reasons = [*record.failed_gates, *filter(None, [record.undecided]), *record.passed_gates]
    if own.side:
        reasons.append(f"{own.passed:,} of {count(own.side.cases, 'scored case')} pass.")
    if own.unrun:
        reasons.append(f"A cap left {count(own.unrun, 'case')} unrun.")
    before, verb = (against.sites, "now sees") if against else (about.sites, "saw")
    carry_over = carry_over_rows(about.sites, record.compared)
    verdicts = [carry_over_verdict(about.sites, column) for column in record.compared]
    no_ref = "Decisions that changed" if record.changed else "Chosen with --select"
    rows = cases.rows(about.cases, columns)
    return Outline(
        kind="eval",
        about=about,
        verdict=verdict,
        tone=tone,
        lead=" ".join(reasons),
        caveats=list(summary.caveats(about, (), rows)),
        reasons=[],
        changes_title=f"What changed since {against.ref}" if against else no_ref,
        changes=[*moves.in_words(before, about.sites, own.selection, verb), *_decisions(record)],
        diff=against.diff if against else "",
        columns=columns,
        rows=rows,
        scope=count(len(rows), "case") + (f", at {against.ref} and now" if against else ""),
        comparison=against.comparison if against else None,
        carry_over=[*carry_over, ["verdict", *verdicts]] * bool(record.compared),
        notes=[*about.warnings, *about.notes],
        reproduction=commands.reproduction(record),
    )


def _decisions(record: EvalRecord) -> Iterator[Line]:
    for one in record.changed:
        before, after = (Code(brief(o.failure or o.result, 200)) for o in (one.before, one.after))
        model = (" on ", Code(one.by)) if any(one.by == other.model for other in record.compared) else ()
        yield Code(one.case), *model, ": ", after, " in place of ", before, "."


def _eval_verdict(record: EvalRecord) -> tuple[str, Tone]:
    if record.failed_gates:
        return "Gate failed", "bad"
    if record.undecided:
        return "Gate undecided", "unsure"
    if record.passed_gates:
        return "Gate passed", "good"
    side = record.evaluation.side
    return (f"Score {side.score.mean * 100:.1f}", "plain") if side else ("Not scored", "unsure")


def _side_figures(side: Side | None) -> tuple[str, ...]:
    if side is None:
        return "not scored", "0", "unknown", "unknown"
    scored = f"{side.cases:,}" + (f" (and {count(side.errors, 'error')})" if side.errors else "")
    return figures.score(side.score), scored, figures.tokens(side.tokens), figures.per_thousand(side.usd)


def _models(about: About) -> Iterator[Line]:
    for uri in dict.fromkeys([*about.models.values(), *about.versions]):
        versions = about.versions.get(uri)
        yield (Code(uri), ", served as ", Code(", ".join(versions))) if versions else (Code(uri),)
