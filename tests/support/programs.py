"""AgentScript programs for tests: loaded from strings, or generated in awkward layouts."""

import asyncio
from pathlib import Path

from hypothesis import strategies as st

from ctxopt.core.calls import Call
from ctxopt.runtime.interpreter import run_program
from ctxopt_parser.agentscript import program

ROOT = Path("/project")
ENTRY = ROOT / "agent.as"
CASES = Path(__file__).parents[1] / "cases" / "syntax"


def load(text, others=None):
    """The program whose entry file holds `text`. `others` maps more file names to their text."""
    files = {ROOT / name: other for name, other in (others or {}).items()} | {ENTRY: text}

    def read(path):
        if path not in files:
            raise FileNotFoundError(2, "No such file or directory")
        return files[path]

    return program.load(ENTRY, ROOT, read)


def load_file(path):
    return program.load(path, path.parent, lambda file: file.read_bytes().decode())


def reload(loaded, changed):
    return program.load(loaded.entry, loaded.root, (loaded.sources | changed).__getitem__)


def agent(body, header="", top=""):
    """A file whose main function has this body. With one-line parts, the body starts on line 2."""
    return (
        f'import llm M from "ollama://127.0.0.1:1/m" {top} '
        f'main agent A {{ model M role "r" description "d" {header} main func(input) {{\n{body}\n}} }}\n'
    )


def behaviour(loaded, selection=None):
    """The prompts that a program sends on INPUT, and its result. Each reply depends on its prompt."""
    prompts = []

    async def ask(prompt):
        prompts.append(prompt)
        return Call("", prompt.model, prompt.system, prompt.user, reply=f"{len(prompt.user)} characters")

    value = asyncio.run(run_program(loaded, INPUT, ask=ask, world=None, files={}, selection=selection))
    return prompts, value


# Generated programs are lists of tokens, among which BREAK demands a new line.

BREAK = "\n"
INPUT = {"a": "alpha beta gamma", "b": ["one", "two", "three"], "yes": True, "no": False}
_VALUES = [
    "input . a",
    "input . b [ 0 ]",
    "x",
    "one",
    "[ x , input . a , ]",
    "{ 'k-1' : x , none : none }",
    "'//no\\\\comment' + input . a",
    "'selected'",
    '"\u00e9\U0001f600\\b"',
    "'raw\nbreak'",
    "not input . no",
    "007 + 1.50",
]
_LITERALS = ["'fixed'", "[ 1 , 2 ]", "none"]
_LABELS = ["a", "a", "max", "as", '"two words"', '"a#2"', "'line\\nbreak'", "'raw\nbreak'", '""', '"}"']
_NAMES = ["a", "none", "empty", "use", "as", "one", "true"]
_PLAIN = [
    "x = input . a",
    "x = input . b",
    "x",
    "input . b",
    "use x",
    "use one",
    "use x max 7",
    "if input . no { }",
    "generate ( { input : 'Go' } )",
    "x = generate ( { input : x , max_output : 1k } )",
]
# Straight after most statements, these would be read as more of that statement.
_JOINERS = ["[ 0 ]", "[ x , 1 ]", "max = 1", "as = 2", "or = 3", "and = 4", "of = 5", "else = 6"]
_GAPS = [" "] * 6 + ["", "", "\t", "\n", "\n\n  ", " // selected }\n", "// it's\n\t"]
_BREAKS = ["\n", "\n", "\n    ", "  \n", " // use one of {\n  "]


def _tokens(phrases):
    return st.sampled_from(phrases).map(lambda phrase: phrase.split(" "))


@st.composite
def _site(draw, values):
    names = draw(st.lists(st.sampled_from(_NAMES), min_size=2, max_size=3, unique=True))
    marked = draw(st.sampled_from([None, *names]))
    tokens = ["use", "one", "of", "{"]
    for index, name in enumerate(names):
        tokens += [BREAK] * bool(index) + [name, ":"]
        if draw(st.booleans()):
            tokens += ["empty"]
        else:
            tokens += draw(_tokens(values)) + draw(st.sampled_from([[], ["max", "9"], ["max", "1.50k"]]))
        tokens += ["selected"] * (name == marked)
    return [*tokens, "}", "as", draw(st.sampled_from(_LABELS))]


@st.composite
def _block(draw, depth, last=()):
    tokens = []
    for kind in draw(st.lists(st.sampled_from(["plain", "site", "site", "nested"]), min_size=1, max_size=4)):
        if kind == "site":
            tokens += draw(_tokens(_PLAIN)) * draw(st.booleans())
            tokens += [*draw(_site(_VALUES)), BREAK]
            tokens += draw(_tokens(_JOINERS)) * draw(st.booleans())
        elif kind == "nested" and depth:
            opening = draw(
                _tokens(["if input . yes", "for i in input . b max 2", "repeat * 1", "parallel"]),
            )
            if opening == ["parallel"]:
                site = draw(_site(_VALUES))
                tokens += ["y", "=", "parallel", "for", "i", "in", "input", ".", "b", "max", "2", "{", *site]
                tokens += [BREAK, "generate", "(", "{", "input", ":", "i", "}", ")", "}"]
            else:
                tokens += opening + draw(_block(depth - 1))
        else:
            tokens += draw(_tokens(_PLAIN))
    tokens += last
    if tokens[-1] == BREAK and draw(st.booleans()):
        tokens.pop()  # the brace may share the label's line
    return ["{", *tokens, "}"]


@st.composite
def programs(draw):
    """The text of a program that passes the checks and runs on INPUT."""
    ask = ["generate", "(", "{", "input", ":", "'Sum'", "}", ")"]
    tokens = ["import", "llm", "M", "from", "'ollama://127.0.0.1:1/m'", "main", "agent", "A", "{"]
    tokens += ["model", "M", "role", "'r'", "description", "'d'"]
    if draw(st.booleans()):
        tokens += [*draw(_site(_LITERALS)), BREAK]
    body = draw(_block(2, draw(st.sampled_from([[], ask]))))
    tokens += ["main", "func", "(", "input", ")", "{", "x", "=", "1", "one", "=", "2", *body[1:], "}"]
    layout = draw(st.randoms(use_true_random=True))
    text = ""
    for token in tokens:
        if token == BREAK:
            text += layout.choice(_BREAKS)
            continue
        gap = layout.choice(_GAPS)
        glued = not gap and (text[-1:].isalnum() or text[-1:] == ".") and token[0].isalnum()
        text += (" " if glued else gap) + token
    text = text.replace("\n", draw(st.sampled_from(["\n", "\r\n"])))
    return draw(st.sampled_from(["", "\ufeff"])) + text


@st.composite
def tuned_programs(draw):
    """A loaded program, and a selection for some of its sites."""
    loaded = load(draw(programs()))
    selection = {
        site.id: draw(st.sampled_from([candidate.name for candidate in site.candidates]))
        for site in loaded.sites
        if draw(st.integers(0, 3))
    }
    return loaded, selection
