"""The screen that ends a trim."""

from collections.abc import Sequence

from ctxopt.report import commands, figures, terminal, trim_summary
from ctxopt.report.console import brief, say
from ctxopt.trim.record import PieceResult, TrimRecord

_ROWS = 8  # of a table that the report has whole
_ROWS_TO_REMOVE = 40


def show(record: TrimRecord) -> None:
    state = commands.flags(record.about.command, "--state")
    result, found = record.result, record.result.judgement
    terminal.verdict(record, found.verdict, found.reason)
    if sentences := [*trim_summary.findings(record), *trim_summary.not_written(record)]:
        say()
    for sentence in sentences:
        terminal.sentence(sentence)
    if found.before or found.after:
        heading = "holdout" if found.on_holdout else "searched"
        terminal.scores(heading, [("full", found.before), ("trimmed", found.after)], found.comparison)
    say()
    terminal.table(trim_summary.totals(record))
    by_id = {piece.id: piece for piece in record.pieces}
    _pieces("to remove yourself", record.to_remove, _ROWS_TO_REMOVE)
    _pieces("suggested, with no verdict", [by_id[id] for id in result.suggested], _ROWS_TO_REMOVE)
    _pieces("guarded, though not needed", [by_id[id] for id in result.unneeded_guarded], _ROWS)
    say()
    terminal.sentence(f"Stopped: {record.stopped_reason}")
    terminal.footer(record.about, result.notes)
    terminal.next_commands(
        (["report", *state, "-o", "trim.html"], "the prompt, with the evidence for each piece"),
        (["report", *state], "the same, for the pull request"),
    )


def _pieces(heading: str, pieces: Sequence[PieceResult], most: int) -> None:
    if not pieces:
        return
    say()
    largest = sorted(pieces, key=lambda piece: -piece.tokens)[:most]
    rows = ((brief(piece.label, 56), figures.tokens(piece.tokens), _place(piece)) for piece in largest)
    terminal.table([(heading, "tokens", "where"), *rows])
    if len(pieces) > most:
        say(f"... and {len(pieces) - most:,} more, which `ctxopt report` lists.")


def _place(piece: PieceResult) -> str:
    if piece.id.startswith("text:"):
        return brief(piece.headings[-1], 32) if piece.headings else "fixed text"
    return "a tool" if piece.is_tool else piece.id if len(piece.id) <= 32 else f"…{piece.id[-31:]}"
