"""Text to tokens, by Lark's lexer. A keyword may yet turn out to be a name: only the parser can tell."""

import unicodedata
from typing import Any

from lark import UnexpectedCharacters

from ctxopt_parser.agentscript import lark_parser
from ctxopt_parser.agentscript.source import BOM, Source, Token
from ctxopt_parser.agentscript.tree import Span

END = "$END"
_ADVICE = {
    "#": "A comment starts with `//`.",
    ";": "Statements need no terminator: remove it.",
    "&": "Write `and`.",
    "|": "Write `or`.",
    "?": "There is no `use?` and no `? :`. Write `use one of { ... }` with an `empty` candidate, or an `if`.",
    **dict.fromkeys("`\u2018\u2019\u201c\u201d", "Put a string in straight quotes, \"...\" or '...'."),
}


def tokenize(source: Source) -> list[Token]:
    """Every token, comments included, then END. Raises SourceError."""
    text = source.text
    parser: Any = lark_parser.load().parse_interactive(text)
    tokens = []
    extra = {1: -int(text.startswith(BOM))}  # by line: what makes Lark's column a UTF-16 one, so far
    try:
        for found in parser.lexer_thread.lex(None):  # `Lark.lex` would build a new lexer each time
            span = Span(found.start_pos, found.end_pos, found.line, found.column + extra.get(found.line, 0))
            tokens.append(Token(found.type, found.value, span, source))
            if not found.isascii():
                wide = sum(character > "\uffff" for character in found.rpartition("\n")[2])
                extra[found.end_line] = extra.get(found.end_line, 0) + wide
    except UnexpectedCharacters as stray:
        start = stray.pos_in_stream or 0
        raise source.error(Span(start, start + 1, stray.line, stray.column), _stray(stray.char)) from None
    line, column = text.count("\n") + 1, len(text) - source.line_start(len(text)) + 1
    return [*tokens, Token(END, "", Span(len(text), len(text), line, column + extra.get(line, 0)), source)]


def _stray(character: str) -> str:
    if character in "\"'":
        return f"This string is never closed. Add the closing {character}."
    if character.isascii() and character.isprintable():
        shown, advice = f"'{character}'", "It has no meaning in AgentScript."
    else:
        shown = f"U+{ord(character):04X} {unicodedata.name(character, '')}".rstrip()
        advice = "Outside strings and comments, write ASCII names and plain spaces."
    return f"Unexpected character {shown}. {_ADVICE.get(character, advice)}"
