"""Standard output and standard error, on which users' and models' text stays text."""

import re
import sys
from collections.abc import Iterable, Sequence

from ctxopt.core import jsontext
from ctxopt.core.files import shown
from ctxopt.report.wrapping import command_lines, screen_width, wrapped
from ctxopt_parser.errors import Finding

# Controls that a terminal obeys, marks that reverse the text, and halves of characters.
_UNSAFE = re.compile("\r(?!\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def brief(value: jsontext.Json, width: int = 80) -> str:
    """A value on one short line."""
    text = " ".join((value if isinstance(value, str) else jsontext.compact(value)).split())
    return safe(text if len(text) <= width else text[: width - 1] + "…")


def say(text: str = "") -> None:
    print(safe(text))


def say_wrapped(text: str) -> None:
    say(wrapped(safe(text)))


def tell(text: str) -> None:
    """Progress and warnings, which stay out of piped results."""
    tell_unwrapped(wrapped(safe(text)))


def tell_unwrapped(text: str) -> None:
    print(safe(text), file=sys.stderr)


def indented_command(words: Sequence[str]) -> str:
    """A command of ctxopt's, to stand below a sentence."""
    return "\n".join(f"  {line}" for line in command_lines(["ctxopt", *words], screen_width() - 2))


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        tell(f"warning: {warning}")


def say_json(document: jsontext.Json) -> None:
    say(jsontext.pretty(document))  # the escapes that `safe` adds are JSON's own


def say_exactly(text: str) -> None:
    """Source text or a diff: byte for byte into a pipe or file, made safe on a terminal."""
    sys.stdout.flush()
    sys.stdout.buffer.write((safe(text) if sys.stdout.isatty() else text).encode())
    sys.stdout.buffer.flush()


def describe(finding: Finding) -> str:
    """`FILE:LINE:COL: message`, then the line with a caret."""
    kind = "warning: " if finding.warning else ""
    code = f" [{finding.code}]" if finding.code else ""
    head = f"{shown(finding.path)}:{finding.line}:{finding.column}: {kind}{finding.message}{code}"
    if not finding.text.strip():
        return head
    room = screen_width() - 4
    start = max(0, min(finding.column - room // 2, len(finding.text) - room))
    line = finding.text.rstrip("\r\n")[start : start + room]
    lead = re.sub(r"[^\t]", " ", safe(line[: finding.column - 1 - start]))
    return f"{head}\n    {line}\n    {lead}^"
