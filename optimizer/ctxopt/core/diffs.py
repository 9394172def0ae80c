"""The shortest unified diff of two texts."""

import re
from collections.abc import Sequence
from difflib import Match, SequenceMatcher

from rapidfuzz.distance import Levenshtein

CONTEXT = 2  # lines


class _Shortest(SequenceMatcher[str]):
    """difflib's own matching shows common lines, such as `none: empty`, as changed, and is far slower."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__(None, old, new)
        # The hint has it search near the diagonal first, so that the time follows the size of the change.
        self._edits = Levenshtein.editops(old, new, score_hint=64)

    def get_matching_blocks(self) -> list[Match]:
        return [Match(block.a, block.b, block.size) for block in self._edits.as_matching_blocks()]


def opcodes(old: list[str], new: list[str]) -> Sequence[tuple[str, int, int, int, int]]:
    """As difflib gives them."""
    return _Shortest(old, new).get_opcodes()


def unified(name: str, before: str, after: str) -> str:
    """Empty if they are the same."""
    old, new = _lines(before), _lines(after)
    lines = []
    for hunk in _Shortest(old, new).get_grouped_opcodes(CONTEXT):
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = hunk[0], hunk[-1]
        lines.append(f"@@ -{_range(old_start, old_end)} +{_range(new_start, new_end)} @@\n")
        for kind, old_start, old_end, new_start, new_end in hunk:
            lines += [(" " if kind == "equal" else "-") + line for line in old[old_start:old_end]]
            lines += ["+" + line for line in new[new_start:new_end] if kind != "equal"]
    ended = (line if line.endswith("\n") else line + "\n\\ No newline at end of file\n" for line in lines)
    return f"--- a/{name}\n+++ b/{name}\n{''.join(ended)}" if lines else ""


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)  # `splitlines` also breaks at form feeds and U+2028
