"""A profile on one screen of a terminal, however large the log."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.console import Console
from rich.text import Text

from ctxopt.core.wording import count
from ctxopt.profiling.result import Profile
from ctxopt.report import profile_summary as summary
from ctxopt.report.console import brief, safe
from ctxopt.report.wrapping import WIDEST

WIDTH = WIDEST
HEIGHT = 40
_MOST_STEPS = 4
_NOTE_LINES = 5
_FEWEST_PARTS = 6
_BAR = 20
_LABEL = 46
_LABEL_BESIDE_SOURCE = 34

_Line = tuple[str, str]  # its text and style


def show(profile: Profile) -> None:
    console = Console(soft_wrap=True)
    for text, style in lines(profile):
        console.print(Text(text, style))


def lines(profile: Profile) -> list[_Line]:
    head = [(_cut(summary.scope(profile) + ".", WIDTH), "bold"), (summary.totals(profile), "")]
    head += [(bill, "")] if (bill := summary.bill(profile)) else []
    is_traced = any(part.source for part in profile.parts)
    row = partial(_row, _LABEL_BESIDE_SOURCE if is_traced else _LABEL)
    foot = [*_steps(profile, row), ("", ""), *_findings(profile), *_notes(summary.notes(profile))]
    groups = summary.by_kind(profile)
    room = max(_FEWEST_PARTS, HEIGHT - len(head) - len(foot) - len(groups) - 2)
    shown = {part.id for part in profile.parts[:room]}
    table = [("", ""), (row("part", "tokens", "share", "cost", "source" * is_traced), "dim")]
    for group in groups:
        parts = [part for part in group.parts if part.id in shown]
        title = group.title
        if 0 < len(parts) < len(group.parts):
            title += f" ({len(parts)} of {len(group.parts):,} shown)"
        bar = "█" * round(group.share * _BAR)
        table.append((row(title, *summary.cells(group.tokens, group.share, group.usd), bar), "bold"))
        table += [
            (row("  " + brief(p.label), *summary.cells(p.tokens, p.share, p.usd), summary.place(p)), "")
            for p in parts
        ]
    return [*head, *table, *foot]


def _steps(profile: Profile, row: Callable[..., str]) -> Iterator[_Line]:
    steps = profile.steps
    if len(steps) > 1:
        title = "step" if len(steps) <= _MOST_STEPS else f"step ({_MOST_STEPS} of {len(steps):,} shown)"
        yield from [("", ""), (title, "dim")]
        for step in steps[:_MOST_STEPS]:
            cells = summary.cells(step.tokens, step.share, step.usd)
            yield row("  " + brief(step.label), *cells, count(step.calls, "call")), ""


def _findings(profile: Profile) -> Iterator[_Line]:
    findings = profile.findings
    yield (
        ("Findings. " + summary.SAVINGS if findings[1:] else "Findings" if findings else "No findings."),
        "bold",
    )
    for number, finding in enumerate(findings, 1):
        yield _cut(f"{number}. {finding.title}: {', '.join(finding.subjects[:10])}", WIDTH), ""
        line = f"   {summary.saving(finding)} {summary.status(finding).capitalize()}."
        whole, style = f"{line} {finding.advice}", "green" if finding.safe else "yellow"
        for text in [whole] if cell_len(whole) <= WIDTH else [line, f"   {finding.advice}"]:
            yield text, style
    if command := next((finding.command for finding in findings if finding.command), None):
        lead = "To test tools and text: "
        fits = cell_len(safe(lead + command)) <= WIDTH and command.isprintable()
        yield lead + (safe(command) if fits else "ctxopt trim LOG --source PATH"), ""


def _notes(notes: Sequence[str]) -> Iterator[_Line]:
    room = _NOTE_LINES
    for number, note in enumerate(notes):
        wrapped = Text("Note: " + brief(note, 3 * WIDTH - 30)).wrap(Console(), WIDTH)[: _NOTE_LINES - 1]
        if len(wrapped) + bool(notes[number + 1 :]) > room:
            yield f"And {count(len(notes) - number, 'more note')}, which --format md shows.", "dim"
            return
        room -= len(wrapped)
        yield from ((line.plain.rstrip(), "dim") for line in wrapped)


def _row(width: int, label: str, tokens: str, share: str, usd: str, last: str) -> str:
    """A path loses its start, not its line."""
    row = f"{set_cell_size(_cut(label, width), width)} {tokens:>13} {share:>7} {usd:>9}  "
    last = brief(last, 5000)
    return (row + _cut(last[::-1], WIDTH - cell_len(row))[::-1]).rstrip()


def _cut(text: str, width: int) -> str:
    text = safe(text)
    return text if cell_len(text) <= width else chop_cells(text, width - 1)[0] + "…"
