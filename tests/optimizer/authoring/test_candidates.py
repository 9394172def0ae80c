import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxopt.authoring.candidates import is_hollow, measured
from ctxopt.core.jsontext import render
from ctxopt.runtime.clipping import clip
from ctxopt_parser.agentscript.uses import Form, plain_uses
from support.programs import agent, load

ROWS = [{"text": "x" * 80}] * 8  # 834 characters in a prompt


def forms(limit, values, can_loop=False):
    (use,) = plain_uses(load(agent("use input" + f" max {limit}" * bool(limit))))
    offer = measured(use, values, can_loop=can_loop)
    return [*offer.larger, *offer.cuts]


@pytest.mark.parametrize(
    ("limit", "values", "expected"),
    [
        (None, ["x" * 900, "x" * 1234, "x" * 5000], [Form(None, 610)]),
        (400, ["x" * 1234], [Form(None, 2500), Form(None, 200)]),
        (400, ["x" * 50_000], [Form(None, 1600), Form(None, 200)]),
        (4000, ["x" * 300], []),
        (None, ["short", 7, None], []),
        (None, [ROWS], [Form(None, 410), Form(None, 220)]),
        (
            500,
            [{"ok": True, "matches": ROWS}],
            [Form(None, 1900), Form("matches", 500), Form("matches", 410)],
        ),
        (None, [{"a": "x", "b": "yy", "n": 1, "a b": "z"}, {"b": "y", "a b": "z"}], [Form("b")]),
        (None, [dict.fromkeys("abcd", "x")], []),
    ],
)
def test_candidates_follow_the_values(limit, values, expected):
    assert forms(limit, values) == expected


@pytest.mark.parametrize(("size", "counts"), [(1, []), (3, [1]), (8, [3, 1]), (40, [3, 1, 10])])
def test_a_list_gets_its_first_items_where_that_leaves_some_out(size, counts):
    assert [form.first for form in forms(None, [["x" * 80] * size], can_loop=True)] == counts


def test_a_budget_still_keeps_the_content_when_the_largest_value_grows():
    lines = "a line of the file\n" * 310
    (larger, *_) = forms(4000, [{"ok": True, "content": lines}])
    assert not is_hollow({"ok": True, "content": lines + lines[: len(lines) // 2]}, larger.limit)


@pytest.mark.parametrize(
    ("value", "hollow"),
    [
        ({"ok": True, "content": "x" * 99}, True),
        ({"ok": True, "status": 200, "body": "x" * 99}, True),
        (["x" * 99], True),
        ({"ok": True}, False),
        ({"title": "t", "body": "x" * 99}, False),
        ("x" * 99, False),
    ],
)
def test_a_budget_is_hollow_when_it_cuts_all_the_content(value, hollow):
    assert is_hollow(value, 50) == hollow


TEXTS = st.integers(0, 400).map("x".__mul__)
PARTS = TEXTS | st.lists(TEXTS, max_size=4)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.sampled_from([None, 20, 150, 600]),
    st.lists(PARTS, min_size=1, max_size=3)
    | st.lists(st.fixed_dictionaries({"ok": st.just(True), "a": PARTS, "b": PARTS}), min_size=1, max_size=3),
)
def test_no_candidate_is_hollow_or_repeats_the_prompts_of_another(limit, values):
    prompts = [(None, [render(clip(value, limit)) for value in values])]
    for field, budget, _ in forms(limit, values):
        parts = [value[field] if field else value for value in values]
        assert not any(is_hollow(part, budget) for part in parts)
        prompt = field, [render(clip(part, budget)) for part in parts]
        assert prompt not in prompts
        prompts.append(prompt)
