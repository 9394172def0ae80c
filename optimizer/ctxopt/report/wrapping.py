"""Fits text to a screen, and breaks nothing that a user might paste."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence

WIDEST = 100

# With the spaces before it. What is quoted for a shell, or set as code, stays whole if it can.
_WORD = re.compile(r" *(?:`[^`]*`|(?<!\w)'[^']*'|[^ ])+")


def screen_width() -> int:
    """A pipe gets the usual width too. COLUMNS overrules it."""
    columns = shutil.get_terminal_size((WIDEST, 0)).columns
    return max(40, columns if "COLUMNS" in os.environ else min(columns, WIDEST))


def cells(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len  # not at start-up, since most text is ASCII

    return cell_len(text)


def wrap(line: str, width: int, indent: str = "") -> list[str]:
    """`indent` begins each line but the first. An ASCII word that is too long, such as a path, runs over."""
    if cells(line) <= width:
        return [line]
    lines = [""]
    for word in words(line, width - len(indent)):
        if lines[-1].strip() and cells(lines[-1] + word) > width:
            lines.append(indent + word.lstrip(" "))
        else:
            lines[-1] += word
    return lines


def words(line: str, width: int) -> Iterator[str]:
    for word in _WORD.findall(line):
        if cells(word.lstrip(" ")) <= width:
            yield word
            continue
        for part in re.findall(" *[^ ]+", word):
            yield from [part] if part.isascii() else part  # Chinese or Thai has no spaces to break at


def wrapped(text: str) -> str:
    """A line that is indented already is code or a command, and is left as it is."""
    width = screen_width()
    return "\n".join(
        part for line in text.split("\n") for part in ([line] if line[:1].isspace() else wrap(line, width))
    )


def command_lines(command: Sequence[str], width: int) -> list[str]:
    """Continued with backslashes, and with each flag beside its value."""
    parts: list[str] = []
    for word in map(shlex.quote, command):
        if parts and re.fullmatch(r"--?[a-z-]+", parts[-1]) and not word.startswith("-"):
            word = f"{parts.pop()} {word}"
        parts.append(word)
    lines = parts[:1]
    for part in parts[1:]:
        if cells(f"{lines[-1]} {part} \\") > width:
            lines[-1] += " \\"
            lines.append(f"  {part}")
        else:
            lines[-1] += f" {part}"
    return lines
