"""One file's text, and the tokens and findings that point into it."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from ctxopt_parser.agentscript.tree import Span
from ctxopt_parser.errors import Finding, SourceError

BOM = "\ufeff"
START = Span(0, 0, 1, 1)
_LONGEST_QUOTED = 1000  # a caret is no help under a longer line, and each finding would hold a copy of it
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}


@dataclass(frozen=True, slots=True)
class Source:
    path: Path
    text: str

    def line_start(self, offset: int) -> int:
        return self.text.rfind("\n", 0, offset) + 1

    def line_end(self, offset: int) -> int:
        """The offset of the line's LF, or of the end of the text."""
        end = self.text.find("\n", offset)
        return len(self.text) if end < 0 else end

    def newline_at(self, offset: int) -> str:
        """What begins another line like the one at `offset`: its line end, then its indent."""
        before = self.text[self.line_start(offset) : offset]
        # The last line may have no end of its own.
        end = self.text.rfind("\n", 0, self.line_end(offset) + 1)
        ending = "\r\n" if self.text[end - 1 : end + 1] == "\r\n" else "\n"
        return ending + before[: len(before) - len(before.lstrip(" \t"))]

    def finding(self, at: Span, message: str, code: str | None = None, *, warning: bool = False) -> Finding:
        start = self.line_start(at.start) or int(self.text.startswith(BOM))
        end = self.line_end(at.start)
        line = self.text[start:end].removesuffix("\r") if end - start <= _LONGEST_QUOTED else ""
        return Finding(self.path, at.line, max(at.start - start, 0) + 1, message, code, warning, line)

    def error(self, at: Span, message: str, code: str | None = None) -> SourceError:
        return SourceError(self.finding(at, message, code))


@dataclass(slots=True)
class Token:
    type: str  # a terminal of the grammar
    text: str  # as written
    span: Span
    source: Source = field(repr=False)

    @property
    def value(self) -> str:
        """The text, or a string's content with its escapes decoded."""
        if not self.text.startswith(('"', "'")):
            return self.text
        return _ESCAPE.sub(lambda escape: _CONTROLS.get(escape[1], escape[1]), self.text[1:-1])
