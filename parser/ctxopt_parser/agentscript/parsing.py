"""One file's text to its tree.

No word is reserved, so tokens go to Lark's interactive parser one at a time, and a word is a keyword exactly
where the parser could shift that keyword.
"""

import gc
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import lark

from ctxopt_parser.agentscript import advice, lark_parser, tree
from ctxopt_parser.agentscript.source import BOM, START, Source, Token
from ctxopt_parser.agentscript.tokens import END, tokenize
from ctxopt_parser.errors import Finding, SourceError

MAX_CHARACTERS = 2_000_000
MAX_DEPTH = 150  # levels of the tree; code that recurses over it stays well inside Python's stack

_NUMBERS = {
    "NUMBER": re.compile(r"\d+(\.\d+)?"),
    "COUNT": re.compile(r"\d{1,300}"),
    "BUDGET": re.compile(r"\d{1,300}(\.\d+)?[A-Za-z]*"),
}
_PHRASES = {
    "WORD": "a name",
    "STRING": "a string",
    "NUMBER": "a value",
    "COUNT": "a whole number",
    "BUDGET": "a budget",
    END: "the end of the file",
}
_SAFE_STRINGS = ("true", "false", "none", "[", "{")  # the reference tests for a string before these
_LONE_RETURN = "A carriage return alone ends no line, so {}. Save the file with LF or CRLF line ends."
_TOO_DEEP = (
    f"This nests more than {MAX_DEPTH} levels deep; each operator or member in a chain is a level. "
    "Assign parts of it to variables."
)


class OverLimit(SourceError):
    """The text is too long, or nests too deeply."""


@contextmanager
def _uncollected() -> Iterator[None]:
    """A tree has no cycles, and searching it for them as it grows would make a long file cost more a line."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_uncollected()
def parse(source: Source) -> tuple[tree.File, list[Finding]]:
    """The tree, and warnings. Raises SourceError at the first error."""
    if len(source.text) > MAX_CHARACTERS:
        message = (
            f"The file has {len(source.text):,} characters, and the limit is {MAX_CHARACTERS:,}. "
            "Move data out to an `import file`, or agents to files of their own."
        )
        raise OverLimit(Finding(source.path, 1, 1, message))
    reader = _Reader(source)
    if source.text.startswith(BOM):
        reader.warn(
            START,
            "The file starts with a byte-order mark, which the reference runtime refuses. "
            "Save it as UTF-8 without one.",
            "BYTE_ORDER_MARK",
        )
    file = reader.read()
    level: list[tree.Node] = list(file.agents)
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in tree.children(node)]
    if level:
        raise OverLimit(source.finding(level[0].span, _TOO_DEEP))
    return file, reader.warnings


class _Reader:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.tokens: list[Token] = []
        self.warnings: list[Finding] = []
        for token in tokenize(source):
            if token.type != "COMMENT":
                self.tokens.append(token)
            elif "\r" in token.text.rstrip():
                message = _LONE_RETURN.format("this comment takes in the text after it")
                self.warn(token.span, message, "CARRIAGE_RETURN")
        grammar = lark_parser.load()
        self.spellings = {t.pattern.value: t.name for t in grammar.terminals if t.pattern.type == "str"}
        self.parser: Any = grammar.parse_interactive()  # it reads only a token's type, so it takes ours
        self.state = self.parser.parser_state
        self.stack: list[int] = []  # the parser's states before the present token
        self.trial: Any = grammar.parse_interactive()  # builds nothing
        self.trial.parser_state.parse_conf.callbacks = {}

    def warn(self, at: tree.Span, message: str, code: str) -> None:
        self.warnings.append(self.source.finding(at, message, code, warning=True))

    def read(self) -> tree.File:
        for index, token in enumerate(self.tokens):
            if index > 1 and self.tokens[index - 2].type == "AS":
                self._check_after_label(*self.tokens[index - 2 : index + 1])
            self.stack = self.state.state_stack.copy()
            token.type = self._terminal(token, index)
            try:
                if len(self.stack) > 20 * MAX_DEPTH:  # no need to read the rest
                    raise OverLimit(self.source.finding(token.span, _TOO_DEEP))
                file: tree.File = self.parser.feed_token(token)  # END gives it
            except (lark.UnexpectedToken, SourceError):
                if self._fits(token.type):  # else the misfit is the first error, whatever it led to
                    raise
                phrases = _PHRASES | {name: text for text, name in self.spellings.items()}
                expected = [text for name, text in phrases.items() if self._fits(name)]
                raise self.source.error(token.span, advice.misfit(self.tokens, index, expected)) from None
            if token.type == "WORD" and isinstance(above := self.state.value_stack[-2], lark.Tree):
                self._check_own_line(above.children[-1], index)
        return file

    def _terminal(self, token: Token, index: int) -> str:
        if token.type == "NUMBER":
            forms = (name for name, form in _NUMBERS.items() if form.fullmatch(token.text))
            return next(filter(self._fits, forms), "MISPLACED_NUMBER")
        if token.type == "STRING":
            return self._string(token, index)
        return (self._keyword(token.text, index) or "WORD") if token.text.isidentifier() else token.type

    def _keyword(self, text: str, index: int) -> str | None:
        if text not in self.spellings or (text == "one" and self.tokens[index + 1].text != "of"):
            return None
        return self.spellings[text] if self._fits(self.spellings[text]) else None

    def _string(self, token: Token, index: int) -> str:
        """The reference takes a string for syntax wherever its content would be syntax."""
        text = token.value
        keyword = None if text in _SAFE_STRINGS else self._keyword(text, index)
        if keyword and text == "empty":
            self.warn(
                token.span,
                f"{token.text} is read as the keyword `empty`, so the model sees nothing here. "
                'Drop the quotes, or write "" + "empty" for the text.',
                "QUOTED_EMPTY",
            )
        if keyword and text in ("empty", "max_output"):
            return keyword
        if keyword:
            self.warn(
                token.span,
                f"The reference runtime reads the string {token.text} as syntax here. "
                f'As a value, write "" + {token.text}.',
                "MISREAD_STRING",
            )
        return "STRING"

    def _fits(self, terminal: str) -> bool:
        """Whether the parser would shift this terminal.

        Lark's `choices` may offer reductions that lead nowhere, and its `accepts` tries every terminal.
        """
        state = self.trial.parser_state
        state.state_stack, state.value_stack = self.stack.copy(), []
        if terminal not in self.trial.choices():
            return False
        try:
            self.trial.feed_token(lark.Token(terminal, ""))
        except lark.UnexpectedToken:
            return False
        return True

    def _check_own_line(self, above: object, index: int) -> None:
        """A candidate or a contract's field may not begin on the line where the one above it ends."""
        if not isinstance(above, tree.Variant | tree.Field):
            return
        before, token = self.tokens[index - 1 : index + 1]
        if self.source.text.find("\n", before.span.end, token.span.start) < 0:
            raise self._crowded(before, token, advice.misfit(self.tokens, index, [advice.LINE_BREAK, "}"]))

    def _check_after_label(self, word: Token, label: Token, after: Token) -> None:
        if after.span.line == word.span.line and after.text not in ("}", ""):
            bare = label.text.isidentifier() and after.text.isidentifier()
            rest = self.source.text[label.span.start : self.source.line_end(label.span.start)]
            words = re.split(r"[^\w ]| max \d", rest)[0].strip() if bare else "two words"
            raise self._crowded(
                label, after, f'Nothing may follow a label on its line. Quote a longer one: `as "{words}"`.'
            )

    def _crowded(self, before: Token, token: Token, message: str) -> SourceError:
        if "\r" in self.source.text[before.span.end : token.span.start]:
            message = _LONE_RETURN.format("the line break that is needed here is missing")
        return self.source.error(token.span, message)
