"""Results as pandas tables."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ctxopt.core.jsontext import Json
from ctxopt.core.site_names import label_or_id
from ctxopt.evaluating.result import EvalRecord
from ctxopt.playbook.result import PlaybookRecord
from ctxopt.report.records import AnyRecord
from ctxopt.searching.result import SearchRecord
from ctxopt.trim.record import TrimRecord

if TYPE_CHECKING:
    from pandas import DataFrame

OUTCOME_COLUMNS = (
    "case side repeat score passed prompt_tokens tokens usd seconds tags input expected result failure error"
)


def outcomes(record: AnyRecord) -> "DataFrame":
    return _frame(OUTCOME_COLUMNS, outcome_rows(record))


def outcome_rows(record: AnyRecord) -> list[tuple[Json, ...]]:
    if isinstance(record, EvalRecord):
        sides = {"selected": record.evaluation.outcomes}
        sides |= {"against": record.against.evaluation.outcomes} if record.against else {}
    elif isinstance(record, PlaybookRecord):
        sides = {"before": record.before_outcomes, "after": record.after_outcomes}
    elif isinstance(record, TrimRecord):
        sides = {"full": record.result.full_outcomes, "trimmed": record.result.cut_outcomes}
    else:
        sides = {"baseline": record.result.baseline_outcomes, "pick": record.result.best_outcomes}
    cases = {case.id: case for case in record.about.cases}
    return [
        (
            *(o.case, side, o.repeat, o.score, o.passed),
            *((o.prompt_tokens, o.tokens, o.usd, o.seconds) if o.metered else (None,) * 4),
            *(list(cases[o.case].tags), cases[o.case].input, cases[o.case].expected),
            *(o.result, o.failure, o.error),
        )
        for side, own in sides.items()
        for o in own
    ]


def effects(record: SearchRecord) -> "DataFrame":
    return _frame(
        "site candidate gain low high tokens outcomes wins losses",
        [
            (
                e.site,
                e.candidate,
                e.gain.mean,
                e.gain.low,
                e.gain.high,
                e.tokens,
                e.outcomes,
                e.wins,
                e.losses,
            )
            for e in record.result.effects
        ],
    )


def trials(record: SearchRecord) -> "DataFrame":
    frame = _frame(
        "score low high cases tokens usd on_front",
        [
            (t.score.mean, t.score.low, t.score.high, t.cases, t.tokens, t.usd, t.on_front)
            for t in record.result.trials
        ],
    )
    for site in record.about.sites:
        picks = [trial.selection[site.id] for trial in record.result.trials]
        frame[f"site:{label_or_id(site, record.about.sites)}"] = picks
    return frame


def candidates(sites: Sequence[Json]) -> "DataFrame":
    return _frame(
        "site label line candidate source budget selected",
        [
            (
                site["id"],
                site["label"],
                site["line"],
                c["name"],
                c["source"],
                c["budget"],
                c["name"] in site.get("selected", [site["pick"]]),
            )
            for site in sites
            for c in site["candidates"]
        ],
    )


def _frame(columns: str, rows: Sequence[Sequence[object]]) -> "DataFrame":
    from pandas import DataFrame

    return DataFrame(list(rows), columns=columns.split())
