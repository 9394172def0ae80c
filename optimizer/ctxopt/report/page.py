"""A run as one HTML page, with no script and nothing to fetch."""

import re
from collections import Counter
from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ctxopt.core.jsontext import Json, compact, digest, render
from ctxopt.core.wording import count
from ctxopt.report import charts, figures, trim_summary
from ctxopt.report.cases import STATUSES, Row, Status, needs, tool_lines
from ctxopt.report.console import brief, safe
from ctxopt.report.excerpts import diff, excerpt, transcript
from ctxopt.report.moves import Code
from ctxopt.report.outline import outline
from ctxopt.report.records import AnyRecord
from ctxopt.report.tags import by_tag
from ctxopt.searching.result import SearchRecord

MAX_BYTES = 4_800_000
MAX_CASES = 1000
_MAX_NEEDS = 200
_WORSE_SHARE = 4  # where not every case fits, this many that got worse are shown for one of each other status


def page(record: AnyRecord) -> str:
    report, templates = outline(record), _templates()
    tags, other_tags = by_tag(() if report.trim or report.about.is_log else report.rows)
    ends = [end for tag in tags for end in (tag.interval.low, tag.interval.high)]
    search = record if isinstance(record, SearchRecord) else None
    values: dict[str, object] = {
        "report": report,
        "counts": Counter(row.status for row in report.rows),
        "improved": sum(row.improved for row in report.rows if row.status == "failing"),
        "effects": search and charts.effects(search),
        "front": search and charts.front(search),
        "tags": tags,
        "other_tags": other_tags,
        "tag_axis": charts.Axis([0, *ends] if len(report.columns) > 1 else [0, 1]),
        "score_axis": charts.Axis([0, 1]),
    }
    whole, one = templates.get_template("page.html"), templates.get_template("case.html")
    if trim := report.trim:
        shown = list(needs(trim).items())[:_MAX_NEEDS]
        columns = [{"name": "With it"}, {"name": "Without it"}]
        values |= {
            "documents": list(trim_summary.by_document(trim)),
            "piece_totals": trim_summary.totals(trim)[1:],
            "needs": {
                piece: Markup(one.render(row=row, columns=columns, replies_only=True)) for piece, row in shown
            },
        }
    cards: dict[Status, list[Markup]] = {status: [] for status in STATUSES}
    room = MAX_BYTES - len(whole.render(values, cards=cards, linked=()).encode())
    linked = set()
    for row in _in_turn(report.rows)[:MAX_CASES]:
        card = one.render(row=row, columns=report.columns, replies_only=False)
        if (room := room - len(card.encode())) < 0:
            break
        cards[row.status].append(Markup(card))
        linked.add(row.case.id)
    return whole.render(values, cards=cards, linked=linked)


def _in_turn(rows: Sequence[Row]) -> list[Row]:
    """So that a subset holds some of each status."""
    seen: Counter[Status] = Counter()
    turns = []
    for row in rows:
        turns.append(seen[row.status] // (_WORSE_SHARE if row.status == "worse" else 1))
        seen[row.status] += 1
    return [row for _, row in sorted(zip(turns, rows, strict=True), key=lambda pair: pair[0])]


def _anchor(case: str) -> str:
    """The same in every report of the suite."""
    plain = re.sub(r"[^A-Za-z0-9_.-]+", "-", case)[:60]
    return f"case-{plain}" + (f"-{digest(case)[:6]}" if plain != case else "")


def _value(value: Json) -> str:
    """On one line, if that is short."""
    return line if not isinstance(value, str) and len(line := compact(value)) <= 48 else render(value)


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("ctxopt.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else safe(str(value)),
    )
    templates.globals.update(figures=figures, count=count, excerpt=excerpt, tool_lines=tool_lines)
    templates.globals.update(diff=diff, transcript=transcript)
    templates.filters.update(brief=brief, render=_value, points=figures.case_score, anchor=_anchor)
    templates.tests["longer"] = lambda text, size: len(text) > size
    templates.tests["code"] = lambda value: isinstance(value, Code)
    return templates
