"""The pieces of a result on a terminal. Colour is added there alone; a pipe gets plain text."""

import re
from collections.abc import Iterable, Sequence
from itertools import repeat, zip_longest

from rich.console import Console
from rich.text import Text

from ctxopt.experiment.measures import PROVEN, Comparison, Side, Verdict
from ctxopt.experiment.record import About, ChangeRecord
from ctxopt.report import figures
from ctxopt.report.console import indented_command, safe, say
from ctxopt.report.wrapping import cells, screen_width, words, wrap, wrapped

_STYLES = {"better": "bold green", "cheaper": "bold green", "inconclusive": "bold yellow"}
SIDE_HEADINGS = ("score (95 % interval)", "cases", "tokens", "1,000 runs")


def styled(text: str, style: str) -> None:
    Console(soft_wrap=True).print(Text(safe(text), style))


def sentence(text: str, style: str = "") -> None:
    styled(wrapped(safe(text)), style)


def labelled(label: str, text: str) -> None:
    """The text, wrapped to the right of its label."""
    say("\n".join(wrap(label + safe(text), screen_width(), " " * len(label))))


def table(rows: Sequence[Sequence[str]]) -> None:
    """The first row is the heading. Where the screen is too narrow, the widest columns wrap."""
    texts = [[re.sub(r"[^\S ]", " ", safe(cell)).strip() for cell in row] for row in rows]
    widths = _widths(list(zip(*texts, strict=True)), screen_width() - 2 * (len(texts[0]) - 1))
    for index, row in enumerate(texts):
        for parts in zip_longest(*map(wrap, row, widths, repeat(" ")), fillvalue=""):
            line, start = "", 0
            for part, width in zip(parts, widths, strict=True):
                if part and line and cells(line) > start - 2:  # a long word has run into this column
                    styled(line, "" if index else "dim")
                    line = ""
                line = (line + " " * (start - cells(line)) + part).rstrip()
                start += width + 2
            styled(line, "" if index else "dim")


def _widths(columns: Sequence[Sequence[str]], room: int) -> list[int]:
    widths = [max(map(cells, column)) for column in columns]
    unbroken = [
        1 + max((cells(word.strip()) for cell in column for word in words(cell, room // 2)), default=0)
        for column in columns
    ]
    for least in (unbroken, [0] * len(columns)):
        while sum(widths) > room and (wide := [n for n, width in enumerate(widths) if width > least[n]]):
            widths[max(wide, key=widths.__getitem__)] -= 1
    return widths


def diff(text: str) -> None:
    for line in text.removesuffix("\n").split("\n"):
        line = line.removesuffix("\r")
        if line.startswith(("+++", "---", "@@")):
            styled(line, "dim")
        elif line.startswith(("+", "-")):
            styled(line, "green" if line[0] == "+" else "red")
        else:
            say(line)


def verdict(record: ChangeRecord, shown: Verdict | None, reason: str) -> None:
    """The verdict, and the change that it is about."""
    proven = shown in (*PROVEN, None) and not record.doubts
    sentence(f"{shown or 'online'}: {reason}", _STYLES.get(shown or "", "bold"))
    for doubt in record.doubts:
        sentence(doubt, "bold yellow")
    if not record.diff:
        return
    say()
    if record.written:
        sentence("Written:" if proven else "The best guess, written because of --accept:")
    else:
        guess = "Recommended as the best guess, but not written (--accept writes it):"
        sentence(guess if shown == "inconclusive" and not record.refusal else "Not written:")
    diff(record.diff)


def scores(heading: str, sides: Iterable[tuple[str, Side | None]], seen: Comparison | None) -> None:
    say()
    table([(heading, *SIDE_HEADINGS), *((name, *side_cells(side)) for name, side in sides)])
    if seen:
        counts = f"{seen.wins:,} won, {seen.losses:,} lost, {seen.ties:,} tied"
        say(f"Gain {figures.gain(seen.gain)} points: {counts}.")


def side_cells(side: Side | None) -> tuple[str, ...]:
    if side is None:
        return "not scored", "0", "", ""
    cases = f"{side.cases:,}" + (f" (+{side.errors:,} errors)" if side.errors else "")
    return figures.score(side.score), cases, figures.tokens(side.tokens), figures.per_thousand(side.usd)


def some(ids: Sequence[str], most: int = 3) -> str:
    return ", ".join(ids[:most]) + (f" and {len(ids) - most:,} more" if len(ids) > most else "")


def footer(about: About, notes: Iterable[str] = ()) -> None:
    oldest = about.reused_between[0] if about.reused_between else None
    sentence(f"Calls: {figures.calls(about.spending, metered=about.metered, oldest=oldest)}.")
    for model, versions in about.versions.items():
        sentence(f"Model: {model}, served as {', '.join(versions)}.")
    if about.judge:
        sentence(f"Judge: {about.judge}.")
    for note in (*about.notes, *notes):
        sentence(f"Note: {note}")


def next_commands(*commands: tuple[Sequence[str], str]) -> None:
    lines = [(indented_command(command), purpose) for command, purpose in commands]
    longest = max(cells(line) for line, _ in lines)
    beside = all(longest + len(purpose) + 4 <= screen_width() for _, purpose in lines)
    say()
    say("Next:")
    for line, purpose in lines:
        say(f"{line:{longest}}  # {purpose}" if beside else f"  # {purpose}\n{line}")
