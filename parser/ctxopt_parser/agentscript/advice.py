"""Words for a token that does not fit: the likely mistake if it is a known one, else what was expected."""

import re
from collections.abc import Collection, Sequence

from ctxopt_parser.agentscript.source import Token

LINE_BREAK = "a line break"
LOOP_LIMIT = (
    "`< {0}` is a retired spelling of a loop's limit. Write `max {0}`. If it is a comparison, add a limit "
    "after it: `< {0} max N`."
)

# Each pattern is matched against the nearby tokens, joined by spaces, with ^^ before the one that does not
# fit, and strings written as "". The second column, if any, is something that would have fitted.
_MISTAKES = [
    (r"< \^\^(\d[\d.]*k)", "", r"`< \1` is a retired spelling of a budget. Write `max \1`."),
    (r"< (\d+) \^\^\{", "max", LOOP_LIMIT.format(r"\1")),
    (r"budget (?:= \^\^|\^\^= )(\d\S*)", "", r"A budget is written `use VALUE max \1`."),
    (r"\^\^budget = (\d\S*)", "", r"A budget is written `use VALUE max \1`."),
    (
        r"\) \{ return \^\^",
        ":",
        "`generate(...) { return {...} }` is retired. Write `generate(...) -> {...}`.",
    ),
    (r"generate (\( )?\^\^", "", 'Write `generate({ input: "..." }) -> { FIELD: TYPE }`.'),
    (r"(\w+) \^\^list \[ (\w+)", LINE_BREAK, r"A field's type follows a colon. Write `\1: list[\2]`."),
    (
        r"(\w+) \^\^(string|number|boolean|json|list)\b(?! :)",
        LINE_BREAK,
        r"A field's type follows a colon. Write `\1: \2`.",
    ),
    (r"else \^\^if", "", "There is no `else if`. Write `else { if ... }`."),
    (r"\^\^/ \*|/ \^\^\*", "", "There are no `/* */` comments. Start each line with `//`."),
    (r"\^\^\(", "a value", "Parentheses do not group. Assign the inner part to a variable first."),
    (r"\^\^- (\w\S*)", "a value", r"There is no unary minus. Write `0 - \1`."),
    (r"\^\^!( |$)", "", "Write `not` in place of `!`."),
    (
        r"\b(model|role|description|use|return|repeat|for|loop|if) \^\^[-+]?=( |$)",
        "",
        r"`\1` begins a statement of its own, and takes no `=`. Drop the `=`, or rename the variable.",
    ),
    (r"\b(model|role|description) \^\^:", "a value", r"`\1` takes no colon. Write `\1 VALUE`."),
    (
        r"\b(selected|max|and|or) \^\^:",
        "",
        r"`\1` was read as part of the candidate above it. Give this candidate another name.",
    ),
    (r": empty \^\^max(?! :)", "", "`empty` takes no budget. Remove it."),
    (r"selected \^\^max \d", "", "`selected` comes last. Write `VALUE max N selected`."),
    (
        r"\^\^(\w+) :",
        LINE_BREAK,
        r"Each candidate or field needs a line of its own. Break the line before `\1`.",
    ),
    (r'\^\^(\w+|"") :', ",", "Fields are separated by commas, even across lines. Add one before this field."),
    (r"\^\^,", "]", "A `[` after a value is an index, even on a new line. Assign the list, or `return` it."),
    (r"\^\^,", "a name", "Candidates and contract fields are separated by line breaks. Remove the comma."),
    (r"\} \^\^(use|model|role|description)\b", "func", r"An agent's `\1` lines come before its functions."),
]
_NUMBERS = {
    "a value": "a number such as 12 or 0.5",
    "a whole number": "a whole number",
    "a budget": "a budget such as 500 or 2k",
}


def misfit(tokens: Sequence[Token], index: int, expected: Collection[str]) -> str:
    """`expected` holds keywords and symbols as written, and phrases such as "a name"."""
    token = tokens[index]
    nearby = [
        ("^^" if near is token else "") + ('""' if near.text.startswith(('"', "'")) else near.text)
        for near in tokens[max(index - 3, 0) : index + 3]
    ]
    if set(expected) == {"as"}:
        return "A site needs a label. Write `} as LABEL`."
    for pattern, needed, message in _MISTAKES:
        if (not needed or needed in expected) and (match := re.search(pattern, " ".join(nearby))):
            return match.expand(message)
    if token.text[:1].isdigit():
        for place, number in _NUMBERS.items():
            if place in expected:
                return f"Expected {number}, but found {_shown(token)}."
    return f"Expected {_choices(expected)}, but found {_shown(token)}."


def _choices(expected: Collection[str]) -> str:
    choices = set(expected)
    if "." in choices:  # after a value, the ways to go on with it are many and seldom what was meant
        choices -= {".", "[", "(", "+", "-", "*", "/", "<", "<=", ">", ">=", "==", "!=", "and", "or", "->"}
    if "return" in choices:
        return "a statement or `}`"
    if "a value" in choices:
        choices -= {"a name", "a string", "true", "false", "none", "not", "generate", "parallel", "one"}
        choices -= {"[", "{"}
    *others, last = sorted(choice if " " in choice else f"`{choice}`" for choice in choices)
    return f"{', '.join(others)} or {last}" if others else last


def _shown(token: Token) -> str:
    if not token.text:
        return "the end of the file"
    return "a string" if token.text.startswith(('"', "'")) else f"`{token.text[:40]}`"
