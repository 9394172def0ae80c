"""What every view of a trim says: its saving, its limits, and its pieces with their evidence."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import get_args

from ctxopt.core.wording import count
from ctxopt.experiment.measures import PROVEN
from ctxopt.experiment.verdict import VISIBLE, points
from ctxopt.replay.evaluator import NOT_CORRECTNESS
from ctxopt.report import figures
from ctxopt.trim.pieces import Status
from ctxopt.trim.record import PieceResult, TrimRecord

STATUSES: tuple[Status, ...] = get_args(Status)


def findings(record: TrimRecord) -> Iterator[str]:
    """The sentences that follow the verdict's own."""
    result = record.result
    if not result.dropped:
        return
    yield from _saving(record)
    if (seen := result.judgement.comparison) and result.judgement.verdict in PROVEN:
        loss = f"A loss of up to {points(seen.possible_loss)} cannot be ruled out."
        yield loss if seen.possible_loss >= VISIBLE else "Any loss is ruled out."
    if result.changed is not None and result.changed_by_noise is not None:
        cut, full = _percent(result.changed), _percent(result.changed_by_noise)
        if record.about.is_log:
            looked = f", with {result.looked_at:,} of their {count(result.conversation_calls, 'call')} judged"
            yield (
                f"A decision changed in {cut} of {count(result.conversations, 'conversation')}"
                f"{looked * (result.looked_at < result.conversation_calls)}, against {full} when the full "
                "request was sent again."
            )
        else:
            cases = count(result.conversations, "judged case")
            yield f"Of {cases}, {cut} failed without them, and {full} with them."
    unit = "conversations" if record.about.is_log else "cases"
    if result.unseen > 1:
        yield f"A piece needed by fewer than 1 in {result.unseen:,} {unit} could go unseen."
    else:
        yield f"So few {unit} were searched without them that even a common need could go unseen."
    if record.about.is_log:
        yield NOT_CORRECTNESS


def _saving(record: TrimRecord) -> Iterator[str]:
    if not (saving := record.saving):
        return
    unit, pieces = "call" if record.about.is_log else "run", count(len(record.result.dropped), "piece")
    text = f"Without {pieces}, a {unit} sends about {saving.tokens:z,.0f} fewer prompt tokens"
    text += f" ({_percent(saving.share)})"
    if saving.usd is None:
        yield f"{text}. The price is unknown: give it under `prices:` in ctxopt.yaml."
        return
    cache = "with no cache hit supposed"
    if saving.cache_hit_rate is not None:
        cache = f"at the log's cache hit rate of {_percent(saving.cache_hit_rate)}"
    money = f"{'saves' if saving.usd >= 0 else 'adds'} {figures.per_thousand(abs(saving.usd))}"
    yield f"{text}, which {money} for 1,000 {unit}s {cache}." if saving.usd else f"{text}."


def not_written(record: TrimRecord) -> Iterator[str]:
    """Why some or all of the dropped pieces are not in the diff, or the diff is not written."""
    if record.result.dropped and not record.has_source:
        yield "With no --source, nothing is written."
    elif rest := record.to_remove:
        yield (
            f"The diff lacks {count(len(rest), 'dropped piece')}, of {sum(p.tokens for p in rest):,.0f} "
            "tokens, that could not be traced to one file. The saving counts them: remove them yourself."
        )


def totals(record: TrimRecord) -> list[tuple[str, ...]]:
    """The first row is the heading."""
    rows: list[tuple[str, ...]] = [("", "pieces", "tokens")]
    for status in STATUSES:
        if own := with_status(record, status):
            rows.append((status, f"{len(own):,}", figures.tokens(sum(piece.tokens for piece in own))))
    return rows


def with_status(record: TrimRecord, status: Status) -> list[PieceResult]:
    """The largest first."""
    return sorted(
        (piece for piece in record.pieces if piece.status == status), key=lambda piece: -piece.tokens
    )


def by_document(record: TrimRecord) -> Iterator[tuple[str, list[tuple[Sequence[str], PieceResult]]]]:
    """The pieces in reading order, each with the headings that open just before it."""
    order = {
        name: index for index, name in enumerate(dict.fromkeys(piece.document for piece in record.pieces))
    }
    in_order = sorted(record.pieces, key=lambda piece: order[piece.document])
    for name, pieces in groupby(in_order, lambda piece: piece.document):
        rows: list[tuple[Sequence[str], PieceResult]] = []
        before: Sequence[str] = ()
        for piece in pieces:
            pairs = enumerate(zip(before, piece.headings, strict=False))
            shared = next((n for n, (old, new) in pairs if old != new), len(before))
            rows.append((piece.headings[shared:], piece))
            before = piece.headings
        yield name, rows


def _percent(share: float) -> str:
    return f"{share * 100:z.0f} %" if share >= 0.01 or share <= 0 else "under 1 %"
