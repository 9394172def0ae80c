"""Finds the spellings that AgentScript has retired, and writes today's in their place.

It reads tokens, since such a file has no tree. But for `use x < 500`, no valid file has these patterns.
That one is rewritten only for a field of the input that is declared as text or a list.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ctxopt_parser.agentscript import advice
from ctxopt_parser.agentscript.parsing import parse
from ctxopt_parser.agentscript.source import BOM, Source, Token
from ctxopt_parser.agentscript.splicing import Edit, outline, spliced
from ctxopt_parser.agentscript.tokens import tokenize
from ctxopt_parser.agentscript.tree import Span
from ctxopt_parser.errors import Finding, RewriteBug, SourceError

CODE = "RETIRED_SPELLING"
COMPARISON = "COMPARISON_AS_BUDGET"
_TYPES = ("string", "number", "boolean", "json", "list")
_HEADS = ("use", "for", "until", "if", "return", "=", "+=", "-=", "repeat", "func")
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
# After a label, this may as well be a misplaced budget, or another statement.
_NO_LABEL = re.compile(r"\b(use|return)\s+\S|\bmax\s+\d|\sselected$")


class Retired(NamedTuple):
    finding: Finding
    edits: Sequence[Edit]  # which move no line
    tidy: Sequence[Edit] = ()  # in their place, for the file that is written


class Updated(NamedTuple):
    findings: list[Finding]  # each retired spelling, then any syntax error that is left
    text: str | None  # None: there is such an error


def update(source: Source) -> Updated | None:
    """None for a file with no retired spelling."""
    try:
        found = list(_Scanner(source).scan())
    except SourceError:
        return None
    findings, edits = [one.finding for one in found], sorted(edit for one in found for edit in one.edits)
    if all(finding.warning for finding in findings):
        return None
    changed = Source(source.path, spliced(source.text, edits))
    try:
        file, _ = parse(changed)
    except SourceError as error:
        left = {one.finding.line for one in found if not (one.edits or one.finding.warning)}
        others = (_as_written(f, changed, source, edits) for f in error.findings if f.line not in left)
        return Updated([*findings, *others], None)
    text = spliced(source.text, (edit for one in found for edit in one.tidy or one.edits))
    tidied, _ = parse(Source(source.path, text))
    if list(outline(file.agents, {})) != list(outline(tidied.agents, {})):
        raise RewriteBug(f"Laying out the rewritten text of {source.path} changed its meaning.")
    return Updated(findings, text)


def _as_written(finding: Finding, changed: Source, source: Source, edits: Sequence[Edit]) -> Finding:
    """A finding in the changed text, at its place in the file."""
    lines = changed.text.split("\n")[: finding.line - 1]
    offset = (sum(map(len, lines)) + len(lines) or source.text.startswith(BOM)) + finding.column - 1
    for edit in edits:
        if edit.start < offset:
            offset = max(edit.start, offset - len(edit.text) + edit.end - edit.start)
    return source.finding(Span(offset, offset, finding.line, 0), finding.message, finding.code)


@dataclass(slots=True)
class _Bracket:
    kind: str  # block, contract, site, object, options, generate, parameters or other
    head: str = ""  # the keyword of the statement that is being read
    compares: bool = False  # its condition is true or false already, by a comparison or `not`


class _Scanner:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._tokens = [token for token in tokenize(source) if token.type != "COMMENT"]
        self._closing: dict[int, int] = {}
        opened = []
        for index, token in enumerate(self._tokens):
            if token.text in ("(", "[", "{"):
                opened.append(index)
            elif token.text in (")", "]", "}") and opened:
                self._closing[opened.pop()] = index
        # By name alone, so one that is also declared or assigned in another way is in doubt.
        self._kinds: dict[str, set[str]] = defaultdict(set, length={"number"})
        for index, token in enumerate(self._tokens):
            before, earlier = self._text(index - 1), self._text(index - 2)
            if token.text in _TYPES:
                self._kinds[earlier if before == ":" else before].add(token.text)
            elif before in ("=", "+=", "-="):
                self._kinds[earlier].add("number" if token.type == "NUMBER" else "json")
            if before in ("=", ":") and token.text in ("true", "false"):
                self._kinds[earlier].add("boolean")
        self._contracts: set[int] = set()  # braces that open one in the retired way

    def scan(self) -> Iterator[Retired]:
        stack = [_Bracket("block")]
        for index, token in enumerate(self._tokens):
            inside, text = stack[-1], token.text
            if text in ("(", "[", "{"):
                stack.append(self._opened(index, inside))
            elif text in (")", "]", "}") and stack[1:]:
                if stack.pop().kind == "generate" and stack[-1].head not in ("if", "for", "until"):
                    yield from self._return_block(index)
            elif inside.kind == "contract":
                yield from self._field(index)
            elif inside.kind in ("object", "options"):
                yield from self._entry(index, inside)
            elif inside.kind in ("block", "site") and self._text(index - 1) != ".":
                yield from self._statement(index, inside)

    def _opened(self, index: int, inside: _Bracket) -> _Bracket:
        before = self._text(index - 1)
        if self._text(index) != "{":
            is_parameters = inside.head == "func" and self._text(index) == "("
            return _Bracket(
                "generate" if before == "generate" else "parameters" if is_parameters else "other"
            )
        if before == "->" or inside.kind == "parameters" or index in self._contracts:
            return _Bracket("contract")
        if (self._text(index - 2), before) == ("one", "of"):
            return _Bracket("site", "use")
        if self._text(index + 2) == ":":
            return _Bracket("options" if inside.kind == "generate" else "object")
        if inside.kind == "block":
            inside.head = ""
        return _Bracket("block")

    def _statement(self, index: int, inside: _Bracket) -> Iterator[Retired]:
        token = self._tokens[index]
        if token.text == "<":
            yield from self._bound(index, inside)
        if token.text == "as" and inside.head == "use":
            inside.head = ""
            yield from self._label(index)
        elif token.text in _HEADS and inside.kind == "block":
            inside.head, inside.compares = token.text, False
        elif token.text in (*_COMPARISONS, "not", "and", "or"):
            inside.compares = token.text not in ("and", "or")

    def _bound(self, index: int, inside: _Bracket) -> Iterator[Retired]:
        sign, amount, after = self._tokens[index], self._text(index + 1), self._text(index + 2)
        kinds = self._kinds[self._text(index - 1)]
        if inside.head in ("for", "until") and amount.isdigit() and after == "{":
            is_whole = inside.compares or ("boolean" in kinds and "number" not in kinds)
            if inside.head == "until" and not is_whole:
                yield Retired(self._source.finding(sign.span, advice.LOOP_LIMIT.format(amount), CODE), [])
                return
        elif inside.head != "use" or not re.fullmatch(r"\d+(\.\d+)?k|\d+", amount):
            return
        elif amount.isdigit():  # which today is a valid comparison
            if after not in ("as", "selected", "}") and not self._starts_line(index + 2):
                return
            start = self._text(index - 4), self._text(index - 3), self._text(index - 2)
            if not (
                start in (("use", "input", "."), (":", "input", "."))
                and kinds
                and kinds <= {"string", "list"}
            ):
                message = f"`< {amount}` is a comparison now. If a budget is meant, write `max {amount}`."
                yield Retired(self._source.finding(sign.span, message, COMPARISON, warning=True), [])
                return
        text, (start_at, end) = self._source.text, sign.span[:2]
        spaced = " " * (not text[start_at - 1].isspace()) + "max" + " " * (not text[end].isspace())
        what = "a budget" if inside.head == "use" else "a loop's limit"
        message = f"`< {amount}` is a retired spelling of {what}. Write `max {amount}`."
        yield self._retired(sign, message, Edit(start_at, end, spaced))

    def _label(self, index: int) -> Iterator[Retired]:
        last = index + 1
        while not self._starts_line(last + 1) and self._text(last + 1) not in ("}", ""):
            last += 1
        if last == index + 1 or _NO_LABEL.search(
            " ".join(["", *map(self._text, range(index + 2, last + 1))])
        ):
            return
        start, end = self._tokens[index + 1].span.start, self._tokens[last].span.end
        if re.fullmatch(r"[\w \t./-]+", label := self._source.text[start:end]):
            message = f'A label of several words is quoted now. Write `as "{label}"`.'
            yield self._retired(self._tokens[index + 1], message, Edit(start, end, f'"{label}"'))

    def _field(self, index: int) -> Iterator[Retired]:
        name, kind = self._tokens[index], self._text(index + 1)
        is_first = self._text(index - 1) == "{" or self._starts_line(index)
        is_typed = kind in _TYPES and not self._starts_line(index + 1) and self._text(index + 2) != ":"
        if name.type == "WORD" and is_first and self._text(index - 1) != ":" and is_typed:
            kind += "[...]" * (self._text(index + 2) == "[")
            message = f"A field's type follows a colon now. Write `{name.text}: {kind}`."
            yield self._retired(name, message, Edit(name.span.end, name.span.end, ":"))

    def _entry(self, index: int, inside: _Bracket) -> Iterator[Retired]:
        key, before = self._tokens[index], self._tokens[index - 1]
        if self._text(index + 1) != ":":
            return
        if before.text not in ("{", ",") and self._starts_line(index):
            message = "Fields are separated by commas now, even across lines. Add one before this field."
            yield self._retired(key, message, Edit(before.span.end, before.span.end, ","))
        if (
            inside.kind == "options"
            and key.text == "limit"
            and (amount := self._text(index + 2))[:1].isdigit()
        ):
            message = f"`limit` is a retired spelling. Write `max_output: {amount}`."
            edit = Edit(key.span.start, key.span.end, "max_output")
            yield Retired(self._source.finding(key.span, message, "UNKNOWN_GENERATE_OPTION"), [edit])

    def _return_block(self, index: int) -> Iterator[Retired]:
        """`index` is that of the `)`."""
        end = self._closing.get(index + 3, -2)
        if [self._text(index + n) for n in (1, 2, 3)] != ["{", "return", "{"] or self._text(end + 1) != "}":
            return
        self._contracts.add(index + 3)
        outer, word, inner, inner_end, outer_end = (
            self._tokens[n].span for n in (index + 1, index + 2, index + 3, end, end + 1)
        )
        edits = [Edit(outer.start, outer.end, "->"), Edit(*word[:2]), Edit(*outer_end[:2])]
        text, tidy = self._source.text, []
        if "//" not in text[outer.end : inner.start] + text[inner_end.end : outer_end.start]:
            tidy = [Edit(outer.start, inner.start, "-> "), Edit(inner_end.end, outer_end.end)]
            indent, less = (self._source.newline_at(at.start).lstrip("\r\n") for at in (inner, outer))
            lines = re.compile(f"(?<=\n){re.escape(indent)}").finditer(text, inner.end, inner_end.start)
            tidy += [Edit(*line.span(), less) for line in lines]
        message = "`generate(...) { return {...} }` is retired. Write `generate(...) -> {...}`."
        yield Retired(self._source.finding(outer, message, CODE), edits, tidy)

    def _retired(self, at: Token, message: str, edit: Edit) -> Retired:
        return Retired(self._source.finding(at.span, message, CODE), [edit])

    def _text(self, index: int) -> str:
        return self._tokens[index].text if 0 <= index < len(self._tokens) else ""

    def _starts_line(self, index: int) -> bool:
        if index >= len(self._tokens):
            return True
        return "\n" in self._source.text[self._tokens[index - 1].span.end : self._tokens[index].span.start]
