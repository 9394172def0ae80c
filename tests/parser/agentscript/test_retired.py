from pathlib import Path

import pytest
from hypothesis import given, settings

from ctxopt_parser.agentscript.retired import update
from ctxopt_parser.agentscript.source import Source
from support.programs import CASES, ENTRY, agent, programs
from support.shop import ctxopt

OLD = """\
import llm M from "openai://m"
import agent Helper from "./helper.as"

main agent A {
    model M
    role "r"
    description "d"

    main func(input {
        question string
        rows list[string]
    }) {
        use input.question < 2k as the user question // what was asked
        use input.rows<500
        done = false
        loop until done < 5 {
            for row in input.rows < 3 {
                done = Helper({
                    row: row // one of them
                    last: false
                })
            }
        }
        generate({
            input: "Go."
            limit: 300
        }) {
            return {
                ok boolean
                text
            }
        }
    }
}
"""
NEW = """\
import llm M from "openai://m"
import agent Helper from "./helper.as"

main agent A {
    model M
    role "r"
    description "d"

    main func(input {
        question: string
        rows: list[string]
    }) {
        use input.question max 2k as "the user question" // what was asked
        use input.rows max 500
        done = false
        loop until done max 5 {
            for row in input.rows max 3 {
                done = Helper({
                    row: row, // one of them
                    last: false
                })
            }
        }
        generate({
            input: "Go.",
            max_output: 300
        }) -> {
            ok: boolean
            text
        }
    }
}
"""
HELPER = (
    'agent Helper { model M role "r" description "d" main func(x) { generate({ input: x, limit: 9 }) } }\n'
)


def updated(text):
    return update(Source(ENTRY, text))


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_check_names_every_one_at_once_and_fix_rewrites_them(tmp_path, monkeypatch, start, newline):
    monkeypatch.chdir(tmp_path)
    old, new = ((start + text.replace("\n", newline)).encode() for text in (OLD, NEW))
    Path("a.as").write_bytes(old)
    Path("helper.as").write_text(HELPER)
    found = ctxopt("check", "a.as", code=1)
    places = [line.split(":")[:2] for line in found.stdout.splitlines() if not line.startswith(" ")]
    lines = [10, 11, 13, 13, 14, 16, 17, 20, 26, 26, 27, 29]
    assert places == [*(["a.as", str(line)] for line in lines), ["helper.as", "1"]]
    assert "--fix rewrites 13 retired spellings in 2 files." in found.stderr
    assert Path("a.as").read_bytes() == old
    assert "+        question: string" in ctxopt("check", "a.as", "--fix").stdout
    assert (Path("a.as").read_bytes(), Path("helper.as").read_text()) == (
        new,
        HELPER.replace("limit", "max_output"),
    )
    assert ctxopt("check", "--fix").stdout == ""


def test_a_file_with_another_syntax_error_is_reported_whole_and_not_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.as").write_text(broken := OLD.replace("done = false", "done = (false)"))
    found = ctxopt("check", "--fix", code=1)
    assert (found.stdout.count("RETIRED_SPELLING"), "a.as:15:16: Parentheses" in found.stdout) == (11, True)
    assert Path("a.as").read_text() == broken


def test_comments_inside_a_return_block_survive():
    text = updated(agent("generate({ input: 1 }) { // a\nreturn { ok boolean } // b\n}")).text
    assert text == agent("generate({ input: 1 }) -> // a\n { ok: boolean } // b\n")


@pytest.mark.parametrize(
    "body",
    [
        "use input.notes < 500",
        "use input.a as notes max 2k",
        "if input.a < 2k { 1 }",
        "if generate({ input: 1 }) { return { a: 1 } }",
        "N.query({ limit: 3 })",
    ],
)
def test_what_may_mean_something_else_is_not_rewritten(body):
    assert updated(agent(body)) is None


@pytest.mark.parametrize(
    "line", ["use input.rows.length < 3", "t = input.n * 2\nuse t < 500", "use input.n < 5"]
)
def test_what_may_be_a_comparison_stays_one_in_an_old_file_with_a_warning(line):
    found = updated(agent(f"use input.a < 2k as when to use\n{line} as few"))
    assert found.text == agent(f'use input.a max 2k as "when to use"\n{line} as few')
    assert [finding.warning for finding in found.findings] == [False, False, True]


@pytest.mark.parametrize("start", ["n = 0", "n = input.n", "n = false\nn = 2"])
def test_a_loops_condition_that_may_be_a_comparison_is_named_and_left(start):
    found = updated(agent(f"{start}\nloop until n < 3 {{ 1 }}\nloop until input.left < 4 {{ 1 }}"))
    assert found.text is None
    assert [finding.message[-12:] for finding in found.findings] == ["`< 3 max N`.", "`< 4 max N`."]


@pytest.mark.parametrize("condition", ["not input.a", "input.a > 2", "input.a or input.b == 1"])
def test_one_that_is_true_or_false_already_has_a_limit_after_it(condition):
    assert updated(agent(f"loop until {condition} < 3 {{ 1 }}")).text == agent(
        f"loop until {condition} max 3 {{ 1 }}"
    )


def test_an_error_that_is_left_is_shown_in_the_line_as_written():
    *_, left = updated(agent("use input.a < 2k as notes max 9")).findings
    assert (left.text, left.text[left.column - 1 :]) == ("use input.a < 2k as notes max 9", "max 9")


def test_no_accepted_file_has_one():
    files = [*CASES.glob("accept/**/*.as"), *CASES.parent.glob("runtime/**/*.as")]
    assert len(files) > 50
    assert [file.name for file in files if updated(file.read_bytes().decode())] == []


@settings(derandomize=True, deadline=None, max_examples=100)
@given(programs())
def test_nor_has_a_valid_program_in_any_layout(text):
    assert updated(text) is None
