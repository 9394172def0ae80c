"""Long texts cut to a readable size, and the diff of what two runs showed the model."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from ctxopt.core.calls import Call
from ctxopt.core.diffs import opcodes

MAX_CHARACTERS = 8000  # of one text
MAX_CHANGED = 16_000  # of a diff's changed lines
_CONTEXT = 2  # lines left unfolded beside a change
_NEARBY = 100  # characters kept beside a change within a line
_LONGEST_CHANGE = 2000
_MOST_WORDS = 20_000  # that are compared one by one, which takes time by their square
_TOKEN = re.compile(r"[A-Za-z0-9_]+|\s+|.", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Piece:
    kind: Literal["plain", "changed", "gap"]
    text: str


@dataclass(frozen=True, slots=True)
class Block:
    """Whole lines."""

    kind: Literal["same", "folded", "old", "new", "rest"]
    pieces: Sequence[Piece]
    lines: int = 0


def excerpt(text: str, most: int = MAX_CHARACTERS) -> list[Piece]:
    return _cut(Piece("plain", text), most // 2)


def transcript(calls: Sequence[Call]) -> list[str]:
    """The lines of each prompt, and of each reply."""
    parts = []
    for call in calls:
        parts += ["━━ System", call.system] * bool(call.system)
        parts += [
            "━━ Prompt",
            call.user,
            "━━ Reply" + ", cut short by max_output" * call.cut_short,
            call.reply,
        ]
    return "\n".join(parts).split("\n") if parts else []


def diff(old: list[str], new: list[str]) -> Iterator[Block]:
    """Lines that moved count as changed. Where lines were edited, the words that differ are marked."""
    steps, room = opcodes(old, new), MAX_CHANGED
    for_folds = MAX_CHARACTERS // max(1, sum(step[0] == "equal" for step in steps))
    for index, (kind, old_start, old_end, new_start, new_end) in enumerate(steps):
        before, after = old[old_start:old_end], new[new_start:new_end]
        if room < 0:
            yield Block(
                "rest", (), sum(max(s[2] - s[1], s[4] - s[3]) for s in steps[index:] if s[0] != "equal")
            )
            return
        if kind == "equal":
            head, tail = _CONTEXT * (index > 0), _CONTEXT * (index < len(steps) - 1)
            blocks = list(_shared(before, head, tail, for_folds))
        else:
            blocks = list(_changed(before, after))
        room -= sum(20 + len(p.text) for block in blocks if block.kind != "folded" for p in block.pieces)
        yield from blocks


def _shared(lines: list[str], head: int, tail: int, most: int) -> Iterator[Block]:
    end = len(lines) - tail
    if end - head < 2:  # a fold would take as much room
        head = end = len(lines)
    yield from (Block("same", excerpt(line, 2 * _NEARBY)) for line in lines[:head])
    if folded := lines[head:end]:
        yield Block("folded", excerpt("\n".join(folded), most), len(folded))
    yield from (Block("same", excerpt(line, 2 * _NEARBY)) for line in lines[end:])


def _changed(before: list[str], after: list[str]) -> Iterator[Block]:
    old, new = (_TOKEN.findall("\n".join(lines)) for lines in (before, after))
    steps = _word_steps(old, new)
    kept = sum(len("".join(old[start:end]).strip()) for kind, start, end, _, _ in steps if kind == "equal")
    is_edit = 2 * kept > min(len("".join(old)), len("".join(new)))  # or else the marks would be noise
    if before:
        stretches = [(kind == "equal", "".join(old[start:end])) for kind, start, end, _, _ in steps]
        yield Block("old", list(_marked(stretches)) if is_edit else excerpt("".join(old)))
    if after:
        stretches = [(kind == "equal", "".join(new[start:end])) for kind, _, _, start, end in steps]
        yield Block("new", list(_marked(stretches)) if is_edit else excerpt("".join(new)))


def _word_steps(old: list[str], new: list[str]) -> Sequence[tuple[str, int, int, int, int]]:
    if min(len(old), len(new)) <= _MOST_WORDS:
        return opcodes(old, new)
    start, end = shared_start(old, new), shared_start(old[::-1], new[::-1])
    end = min(end, len(old) - start, len(new) - start)
    old_end, new_end = len(old) - end, len(new) - end
    return [
        ("equal", 0, start, 0, start),
        ("replace", start, old_end, start, new_end),
        ("equal", old_end, len(old), new_end, len(new)),
    ]


def shared_start(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(old), len(new)))


def _marked(stretches: Sequence[tuple[bool, str]]) -> Iterator[Piece]:
    room = MAX_CHANGED // 2
    for index, (is_shared, text) in enumerate(stretches):
        if room < 0:
            yield _gap(sum(len(text) for _, text in stretches[index:]))
            return
        half = _NEARBY if is_shared else _LONGEST_CHANGE // 2
        if text:
            yield from _cut(Piece("plain" if is_shared else "changed", text), half)
            room -= 20 + min(len(text), 2 * half)


def _cut(piece: Piece, half: int) -> list[Piece]:
    text = piece.text
    if (left_out := len(text) - 2 * half) <= 40:
        return [piece]
    return [Piece(piece.kind, text[:half]), _gap(left_out), Piece(piece.kind, text[len(text) - half :])]


def _gap(size: int) -> Piece:
    return Piece("gap", f"{size:,} characters left out")
