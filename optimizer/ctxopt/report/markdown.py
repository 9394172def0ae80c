"""A run as GitHub's Markdown, short enough for a pull request's description."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from ctxopt.core.outcome import Outcome
from ctxopt.report import figures, trim_summary
from ctxopt.report.cases import Row, Status, needs, tool_lines, why
from ctxopt.report.console import brief, safe
from ctxopt.report.moves import Code, Evidence, Line
from ctxopt.report.outline import Outline, Table
from ctxopt.report.wrapping import words
from ctxopt.trim.record import TrimRecord

_T = TypeVar("_T")

_TOOL_CALLS = 4  # in one cell
MAX_BYTES = 60_000  # GitHub takes 65,536 characters; the rest is for the author's own words
_ENTRIES = (30, 10, 3, 1)  # of each list, tried in turn

# Backslashes would not do for other words: GitHub finds @names, #numbers and links after it has removed them.
_PLAIN_WORD = re.compile(
    r"(?!\(?(www\.|gh-))\(?[-+]{0,2}([^\W_]+([-.,':][^\W_]+)*|%)[).,;:?]*", re.IGNORECASE
)


def markdown(report: Outline) -> str:
    for most in _ENTRIES:
        text = "\n\n".join(filter(None, _blocks(report, most))) + "\n"
        if len(text.encode()) <= MAX_BYTES:
            break
    return text


def _blocks(report: Outline, most: int) -> Iterator[str]:
    yield f"## ctxopt {report.kind} of {_code(report.about.agent)}: {report.verdict.lower()}"
    yield _prose(report.lead)
    yield _bullets(report.changes, _line, most)
    yield report.cost
    yield "\n>\n".join(f"> Caveat: {_prose(caveat)}" for caveat in report.caveats[: most + 5])
    if report.diff:
        yield f"### {_prose(report.changes_title)}"
        yield _fence(report.diff, "diff", 200 * most)
    yield "### Evidence"
    yield from map(_prose, report.reasons)
    if report.columns:
        yield _table(report.totals)
        yield _prose(f"Measured on {report.scope}. {report.gain}")
    yield _bullets(report.evidence, _evidence, most)
    if report.trim:
        yield from _pieces(report.trim, most)
    yield from _cases(report, most)
    if report.carry_over:
        heading, scores, *gains, verdicts = report.carry_over
        yield "### Does the choice carry over?"
        yield "Each change's gain over the selection, in points, with its 95 % interval."
        yield _table([list(map(_prose, row)) for row in (heading, scores, *gains[:most], verdicts)])
        yield _rest(len(gains) - most)
    if notes := report.other_notes:
        yield "### Notes"
        yield _bullets(notes, _prose, most)
    yield "### To reproduce"
    yield _fence(report.reproduction.command, "sh", 8000)
    yield _prose(report.reproduction.note)
    yield _bullets(report.facts, lambda fact: f"{fact[0]}: {_line(fact[1])}", most + 5)


def _evidence(own: Evidence) -> str:
    parts = [f"{_code(own.move)}: {_prose(own.sentence)}"]
    for verb, ids in (("Won", own.wins), ("Lost", own.losses)):
        more = f" and {len(ids) - 3:,} more" * (len(ids) > 3)
        parts += [f"{verb} {', '.join(_code(brief(id, 60)) for id in ids[:3])}{more}."] * bool(ids)
    return " ".join(parts)


def _pieces(record: TrimRecord, most: int) -> Iterator[str]:
    yield "### Evidence for each piece"
    yield _table(trim_summary.totals(record))
    evidence = needs(record)
    for status in trim_summary.STATUSES:
        if not (pieces := trim_summary.with_status(record, status)):
            continue
        rows = [
            [
                "Piece",
                "Text",
                "Tokens",
                *(["Shown by", "With it", "Without it"] if status == "needed" else ["Why"]),
            ]
        ]
        for piece in pieces[: 3 * most]:
            cells = [_prose(piece.reason)]
            if status == "needed":
                cells = _cells(evidence[piece.id])[:3] if piece.id in evidence else [""] * 3
            rows.append([_code(piece.id), _code(piece.label), figures.tokens(piece.tokens), *cells])
        yield f"#### {status.capitalize()} ({len(pieces):,})"
        yield _table(rows)
        yield _rest(len(pieces) - 3 * most)


def _cases(report: Outline, most: int) -> Iterator[str]:
    names = [column.name for column in report.columns]
    titles: dict[Status, str] = {"worse": "Cases that got worse", "error": "Errors, which have no score"}
    titles |= {"failing": "Cases that still fail" if len(names) > 1 else "Cases that fail"}
    for status, title in titles.items():
        rows = [row for row in report.rows if row.status == status]
        if rows:
            yield f"### {title} ({len(rows):,})"
            if improved := sum(row.improved for row in rows):
                yield f"{improved:,} of them got better, and are listed first."
            shown = most if status == "worse" or len(names) == 1 else min(most, 5)
            yield _table([["Case", *names, "Why"], *map(_cells, rows[:shown])])
            yield _rest(len(rows) - shown)
        elif status == "worse" and report.comparison and not report.comparison.losses:
            yield "No case got worse."


def _cells(row: Row) -> list[str]:
    outcomes = row.telling
    answers = (_answer(outcome, score) for outcome, score in zip(outcomes, row.scores, strict=True))
    culprit = next((outcome for outcome in outcomes if outcome.error), outcomes[-1])
    return [
        _code(brief(row.case.id, 60)),
        *answers,
        "" if culprit.passed else _code(brief(why(culprit), 160)),
    ]


def _answer(outcome: Outcome, score: float | None) -> str:
    """Of a conversation, the first turn that did not pass, or else the last."""
    parts = [figures.case_score(score)]
    if score is not None and not outcome.failure:
        failed = [(n, turn) for n, turn in enumerate(outcome.turns, 1) if turn.checks and not turn.passed]
        if failed:
            number, outcome = failed[0]
            parts.append(f"turn {number}:")
        parts.append(_code(brief(outcome.result, 80)))
    if calls := tool_lines(outcome):
        parts.append("called " + ", ".join(_code(brief(call, 60)) for call in calls[:_TOOL_CALLS]))
        parts += [f"and {len(calls) - _TOOL_CALLS:,} more"] * (len(calls) > _TOOL_CALLS)
    return " ".join(parts)


def _table(cells: Table) -> str:
    """The cells are Markdown already."""
    rows = [cells[0], ["---"] * len(cells[0]), *cells[1:]]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows)


def _bullets(entries: Sequence[_T], write: Callable[[_T], str], most: int) -> str:
    lines = "\n".join(f"- {write(entry)}" for entry in entries[:most])
    return f"{lines}\n\n{_rest(len(entries) - most)}".rstrip()


def _rest(left_out: int) -> str:
    return f"And {left_out:,} more, which `ctxopt report --format json` has." if left_out > 0 else ""


def _line(line: Line) -> str:
    """The pieces that are not Code are the outline's own words."""
    return "".join(_code(piece) if isinstance(piece, Code) else piece for piece in line)


def _prose(text: str) -> str:
    """A sentence that may quote a user or a model. Any word that could be markup is set as code."""
    return " ".join(_word(word.strip()) for word in words(brief(text, 1500), 300))


def _word(word: str) -> str:
    if _PLAIN_WORD.fullmatch(word):
        return word
    stem = word.rstrip(".,;:") or word
    is_code = re.fullmatch("`[^`]+`", stem)
    return _code(stem[1:-1] if is_code else stem) + word[len(stem) :]


def _code(text: str) -> str:
    text = brief(text, 300)
    ticks = _ticks(text, 1)
    pad = " " * ("`" in text or not text)
    return f"{ticks}{pad}{text}{pad}{ticks}"


def _fence(text: str, language: str, most: int) -> str:
    if not text:
        return ""
    body = safe(text[:most].replace("\r\n", "\n")).rstrip("\n")
    ticks = _ticks(body, 3)
    cut = f"\n\nCut short by {len(text) - most:,} characters." if len(text) > most else ""
    return f"{ticks}{language}\n{body}\n{ticks}{cut}"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
