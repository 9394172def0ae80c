import json

import numpy as np
import pandas as pd
import pytest

from support.suites import load, refusal, scored

TRICKY = ["it's", 'say "hi", twice', "a\\b\nc", "x" * 90, "y" * 90]


@pytest.mark.parametrize(
    "items", [TRICKY, np.array(TRICKY), np.array(TRICKY, dtype=object), list(np.array(TRICKY))]
)
def test_a_list_that_pandas_wrote_is_that_list(items):
    table = pd.DataFrame({"docs": [items], "tags": [items[:1]], "expected": [items]}).to_csv()
    (case,) = load({"c.csv": table}, {"docs": "list[string]"}).cases
    assert (case.input, case.tags) == ({"docs": TRICKY}, ("it's",))
    assert [scored(case, result).passed for result in (TRICKY, TRICKY[1:])] == [True, False]


@pytest.mark.parametrize("choices", [[3, 5], np.array([3, 5]), ["3", "5"], ("3", "5")])
def test_so_are_choices_and_answers(choices):
    (case,) = load(
        {"c.csv": pd.DataFrame({"input": ["?"], "choices": [choices], "target": [["A", "B"]]}).to_csv()}
    ).cases
    assert case.input == {"question": "?\n\nA) 3\nB) 5"}
    assert scored(case, "B").passed


@pytest.mark.parametrize("cell", [np.arange(2000), [pd.Timestamp(0), "a"][::-1], [1.5, float("nan")]])
def test_one_that_cannot_be_read_back_is_refused_with_the_remedy(cell):
    table = pd.DataFrame({"docs": [cell], "expected": ["a"]}).to_csv()
    assert "to_parquet" in refusal({"c.csv": table}, {"docs": "list"})


def test_with_no_type_it_stays_text_and_the_result_says_so():
    found = load({"c.csv": "docs,expected\n\"['a', 'b']\",x"}, {})
    assert found.cases[0].input == {"docs": "['a', 'b']"}
    assert "reach the agent as text" in found.notes[0]


@pytest.mark.parametrize(
    ("columns", "meant"),
    [
        *((f"note: {word}", "`ignore`") for word in ("ignored", "ingore", "skip", "drop", "false", "omit")),
        ("note: expcted", "`expected`"),
        ("note: expectd.label", "`expected`"),
        ("note: expected_output", "`expected`"),
        ("note: targets", "`target`"),
        ("notte: ignore", "that"),
    ],
)
def test_a_slip_under_columns_does_not_send_the_answer_to_the_agent(columns, meant):
    found = refusal({"c.csv": "question,note,expected\na,b,b", "ctxopt.yaml": f"columns:\n  {columns}"})
    assert found.startswith("evals/ctxopt.yaml:2: ")
    assert f"Did you mean {meant}?" in found


@pytest.mark.parametrize(("name", "contract"), [("input.ignored", {}), ("ignored", {"ignored": "string"})])
def test_a_field_may_still_have_such_a_name(name, contract):
    files = {"c.csv": "note,expected\na,b", "ctxopt.yaml": f"columns: {{note: {name}}}"}
    assert load(files, contract).cases[0].input == {"ignored": "a"}


@pytest.mark.parametrize("choices", [{"B": "x", "D": "y"}, {"label": ["B", "D"], "text": ["x", "y"]}])
def test_choices_with_letters_of_their_own_keep_them(choices):
    sample = {"input": "?", "choices": choices, "target": "D"}
    assert load({"c.json": json.dumps(sample)}).cases[0].input == {"question": "?\n\nB) x\nD) y"}
    assert "lettered B to D" in refusal({"c.json": json.dumps(sample | {"target": "A"})})


def test_a_target_that_is_the_text_of_a_choice_is_noted():
    found = load({"c.csv": 'input,choices,target\n?,"3,,5",5'})
    assert found.cases[0].input == {"question": "?\n\nA) 3\nB) \nC) 5"}
    assert "no letter of its `choices`" in found.notes[0]


def test_choices_follow_an_input_that_columns_names():
    row = json.dumps({"text": "?", "choices": ["a", "b"], "answer": "B"})
    (case,) = load({"c.json": row, "ctxopt.yaml": "columns: {text: input, answer: target}"}).cases
    assert case.input == {"question": "?\n\nA) a\nB) b"}


@pytest.mark.parametrize("text", ["[1] Returns take 30 days [policy]", "[2024] plan [draft]"])
def test_a_cell_that_only_begins_and_ends_with_brackets_is_text(text):
    (case,) = load({"c.csv": f"input,expected,facts,tags\nq,a,{text},{text}\n"}).cases
    assert (case.facts, case.tags) == ((text,), (text,))
