"""Where a chart's marks go: at percentages, so that a drawing fits any width and its text keeps its size."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from ctxopt.core.selection import as_typed, has_move
from ctxopt.core.site_names import short_names
from ctxopt.core.wording import count
from ctxopt.report import figures
from ctxopt.searching.result import Effect, SearchRecord, Trial
from ctxopt_parser.sites import Candidate

MAX_EFFECTS = 400
MAX_POINTS = 300


class Axis:
    """Spans the values, between round numbers."""

    def __init__(self, values: Iterable[float]) -> None:
        low, *_, high = sorted([*values] * 2)
        rough = (high - low or abs(high) or 1) / 4
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * size for size in (1, 2, 2.5, 5, 10) if unit * size >= rough * 0.999)
        first = math.floor(low / step + 1e-9)
        last = max(math.ceil(high / step - 1e-9), first + 1)
        self.ticks = [round(index * step, 12) for index in range(first, last + 1)]

    def at(self, value: float) -> str:
        return f"{100 * self._share(value):.2f}%"

    def up(self, value: float) -> str:
        return f"{100 - 100 * self._share(value):.2f}%"

    def anchor(self, value: float) -> str:
        """How to align a label so that it stays inside."""
        share = self._share(value)
        return "start" if share < 0.1 else "end" if share > 0.9 else "middle"

    def _share(self, value: float) -> float:
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


@dataclass(frozen=True, slots=True)
class Bar:
    effect: Effect
    source: str
    is_baseline: bool
    is_pick: bool


@dataclass(frozen=True, slots=True)
class Effects:
    axis: Axis
    sites: dict[str, list[Bar]]
    left_out: int


@dataclass(frozen=True, slots=True)
class Point:
    trial: Trial
    cost: float
    cost_text: str
    moves: str
    name: str  # "baseline", "pick" or nothing


@dataclass(frozen=True, slots=True)
class Front:
    priced: bool
    x: Axis
    y: Axis
    points: list[Point]  # cheapest first
    left_out: int


def effects(record: SearchRecord) -> Effects:
    result, sites = record.result, {site.id: site for site in record.about.sites}
    drawn, names = result.effects[:MAX_EFFECTS], short_names(record.about.sites)
    bars: dict[str, list[Bar]] = {}
    for effect in drawn:
        site, name = sites[effect.site], effect.candidate
        source = _move_in_words(name) if site.is_subset else _expression(site.candidate(name))
        bar = Bar(
            effect, source, name == result.baseline[site.id], has_move(site, result.best[site.id], name)
        )
        bars.setdefault(names[site.id], []).append(bar)
    ends = [end for effect in drawn if effect.outcomes for end in (effect.gain.low, effect.gain.high)]
    return Effects(Axis([-0.01, 0.01, *ends]), bars, len(result.effects) - len(drawn))


def _expression(candidate: Candidate) -> str:
    return (candidate.source or "nothing") + (f" max {candidate.budget}" if candidate.budget else "")


def _move_in_words(move: str) -> str:
    return f"{'adds' if move.startswith('+') else 'drops'} {count(move.count(',') + 1, 'candidate')}"


def front(record: SearchRecord) -> Front | None:
    """None when costs are unknown."""
    result = record.result
    if not record.about.metered:
        return None
    priced = any(trial.usd for trial in result.trials)

    def point(trial: Trial) -> Point:
        picks = trial.selection
        name = "baseline" if picks == result.baseline else "pick" if picks == result.best else ""
        cost = 1000 * (trial.usd or 0) if priced else trial.tokens
        text = figures.dollars(cost) if priced else figures.tokens(cost)
        return Point(trial, cost, text, as_typed(record.about.sites, picks, result.baseline), name)

    telling = sorted(
        map(point, result.trials), key=lambda p: (not p.name, not p.trial.on_front, -p.trial.cases)
    )
    points = sorted(telling[:MAX_POINTS], key=lambda p: p.cost)
    ends = [end for p in points for end in (p.trial.score.low, p.trial.score.high)]
    return Front(priced, Axis(p.cost for p in points), Axis(ends), points, len(telling) - len(points))
