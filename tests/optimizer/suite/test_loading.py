import json
import pickle

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ctxopt.core.case import Case, Check, StandIn
from ctxopt.core.errors import InputError
from ctxopt.suite import columns, limits
from support.suites import load, refusal, scored, workbook

ONE = "- {input: Why?, expected: because}\n"
TYPED = ["NA", "007", "no", "12:30", "1.10", "2024-03-01", "1e3", "None", "True", "0x1F", "1_000", "42"]
FORMATS = {
    "c.yaml": "".join(f"- input:\n    question: {text}\n  expected: {text}\n" for text in TYPED),
    "c.json": json.dumps([{"input": {"question": text}, "expected": text} for text in TYPED], indent=2),
    "c.jsonl": "\n".join(json.dumps({"question": text, "expected": text}) for text in TYPED),
    "c.csv": "question,expected\n" + "".join(f"{text},{text}\n" for text in TYPED),
    "c.xlsx": workbook({"Cases": [["question", "expected"], *([text, text] for text in TYPED)]}),
}


def test_every_key_of_a_case_is_read():
    text = """
        - id: refund-window
          input: {question: "How long?"}
          expected: {answer: "30 days"}
          assert: [{type: not-icontains, path: answer, value: sorry, weight: 2}]
          facts: [within 30 days]
          tags: [returns]
          split: holdout
          threshold: 0.50
          tools: {Orders.find: {ok: true}}
        """
    assert load({"c.yaml": text}).cases == (
        Case(
            "refund-window",
            {"question": "How long?"},
            (Check("expected", "30 days", "answer"), Check("icontains", "sorry", "answer", True, 2)),
            {"answer": "30 days"},
            0.5,
            ("within 30 days",),
            ("returns",),
            "holdout",
            (StandIn("Orders.find", {"ok": True}),),
            "evals/c.yaml:1",
            has_own_facts=True,
        ),
    )


@pytest.mark.parametrize("name", FORMATS)
def test_text_stays_what_was_typed(name):
    suite = load({name: FORMATS[name]})
    assert [case.input["question"] for case in suite.cases] == TYPED
    assert all(scored(case, text).passed for case, text in zip(suite.cases, TYPED, strict=True))
    assert not scored(suite.cases[1], "7").passed
    assert not scored(suite.cases[4], "1.1").passed
    assert pickle.loads(pickle.dumps(suite)) == suite


def test_with_no_contract_yaml_has_numbers_only_where_no_spelling_is_lost():
    text = "- {input: {a: 1.10, b: 1.5, c: 007, d: no, e: False, f: !!float 1.10, g: '3', h: ~}, expected: x}"
    wanted = {"a": "1.10", "b": 1.5, "c": "007", "d": "no", "e": False, "f": 1.1, "g": "3", "h": None}
    assert load({"c.yaml": text}, {}).cases[0].input == wanted


def test_a_json_number_is_a_number_unless_the_contract_asks_for_text():
    text = '{"input": {"question": 1.10, "price": 1.10}, "expected": "x"}'
    assert load({"c.jsonl": text}).cases[0].input == {"question": "1.10", "price": 1.1}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.csv", 'n,ok,words,extra,expected\n"1,200.50",YES,"[""a"", 1.10]","{""k"": 1}",x'),
        ("c.yaml", "- {input: {n: 1200.50, ok: yes, words: [a, 1.10], extra: {k: 1}}, expected: x}"),
    ],
)
def test_the_contract_gives_inputs_their_types(name, text):
    contract = {"n": "number", "ok": "boolean", "words": "list[string]", "extra": "json"}
    wanted = {"n": 1200.5, "ok": True, "words": ["a", "1.10"], "extra": {"k": 1}}
    assert load({name: text}, contract).cases[0].input == wanted


@pytest.mark.parametrize(
    ("kind", "cell"),
    [("number", '"1,200"'), ("number", "NaN"), ("number", ""), ("boolean", "maybe"), ("list[string]", "a")],
)
def test_an_input_that_does_not_fit_the_contract_is_refused(kind, cell):
    message = refusal({"c.csv": f"x,expected\n{cell},y"}, {"x": kind})
    assert message.startswith("evals/c.csv:2: the input `x` has")
    assert f"where a {kind} belongs" in message


def test_a_contract_may_use_the_names_of_a_cases_keys():
    contract = {"input": "string", "description": "string"}
    files = {
        "a.yaml": "- {description: a title, input: {input: a, description: b}, expected: x}",
        "b.csv": "input,description,expected\na,b,x",
        "c.yaml": "description: a config\ntests: [{vars: {input: a, description: b}, expected: x}]",
    }
    assert [case.input for case in load(files, contract).cases] == [{"input": "a", "description": "b"}] * 3


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("- input: a\n  expcted: b", ':2: "expcted" is not a key of a case. Did you mean `expected`?'),
        (
            "- inptu: {question: a}\n  expected: b",
            ':1: "inptu" is not a key of a case. Did you mean `input`?',
        ),
        ("- expected: b\n  input: {qestion: a}", ":2: the agent needs the input `question`, which this case"),
        ("- input: a", ":1: this case has nothing to check"),
        (
            "- input: a\n  assert:\n  - type: contians",
            ':3: "contians" is not a supported assertion type. Did',
        ),
        ("- input: a\n  assert:\n  - type: javascript", ":3: `javascript` is not supported. To run without"),
        ("- input: a\n  assert:\n  - type: regex\n    vale: a", ':4: "vale" is not a key of an assertion'),
        ("- input: a\n  assert: [{type: regex, value: (}]", ":2: cannot use this `regex` check: missing )"),
        ("- input: a\n  assert: [{type: contains, value: ''}]", ":2: `contains` needs a `value`"),
        ("- input: a\n  assert: [{type: cost}]", ":2: `cost` needs a `threshold`, in dollars"),
        ("- input: a\n  assert: [{type: is-json, weight: -1}]", ":2: `weight` must be a number from 0 to"),
        ("- input: a\n  assert: [{type: is-json, weight: 1e308}]", ":2: `weight` must be a number from 0 to"),
        (
            "- input: a\n  assert: [{type: python, value: 'n = 1; n > 0'}]",
            ":2: cannot use this `python` check",
        ),
        ("- input: a\n  assert: [{type: is-json, value: {type: 3}}]", ":2: cannot use this `is-json` check"),
        ("- input: a\n  assert: [{type: equals, value: '{{b}}'}]", ':2: the template "{{b}}" names no field'),
        ("- input: a\n  expected: b\n  split: dev", ':3: `split` must be holdout or search, not "dev"'),
        ("- {id: a, input: a, expected: b}\n- {id: a, input: b, expected: b}", ':2: duplicate id "a", first'),
        ("- input: a\n  expected: b\n  input: c", ':3: "input" appears twice, first on line 1'),
        ("- input: a\n\texpected: b", ":2: this is not valid YAML"),
        ("- input: !!python/object:os.system a", ":1: the tag"),
        ("- just text", ':1: "just text" is no case'),
        ("model: openai://m\ncases: []", ":1: `model` is a setting. Move it to ctxopt.yaml"),
        (
            "prompts: [a]\ntest: [{vars: {question: a}}]",
            ':2: "test" is not a key here. Did you mean `tests`?',
        ),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(text, wanted):
    assert refusal({"c.yaml": text}).startswith(f"evals/c.yaml{wanted}")


@pytest.mark.parametrize(
    ("name", "text", "wanted"),
    [
        ("c.json", '[\n{"input": "{a}",\n "expcted": {"b": 1}}]', ':3: "expcted" is not a key'),
        ("c.json", '[\n{"input": "a"},\n]', ":3: this is not valid JSON: a comma comes before the closing ]"),
        ("c.json", '[\n{"input":\n "a", "expected": NaN}]', ":3: NaN is not valid JSON"),
        ("c.jsonl", '{"input": "a", "expected": "b"}\n\n{"input": "a"\n{}', ":3: this is not valid JSON"),
        ("c.csv", "question,expected\nCafé,a".encode("cp1252"), ":2: the file is not UTF-8 text. Save it as"),
        ("c.csv", "question,expected\na,b".encode("utf-16"), ":1: the file is not UTF-8 text"),
        ("c.xlsx", b"not a workbook", ": cannot read this workbook"),
    ],
)
def test_a_broken_file_is_named_with_its_cause(name, text, wanted):
    assert refusal({name: text}).startswith(f"evals/{name}{wanted}")


def test_faults_come_together_and_a_repeated_one_comes_once():
    lines = refusal({"a.yaml": "- {input: a}\n" * 500, "b.yaml": "- {input: a, expcted: b}"}).splitlines()
    assert [line.partition(": ")[0] for line in lines] == ["evals/a.yaml:1 (and 499 more)", "evals/b.yaml:1"]


def test_the_list_of_faults_is_capped():
    lines = refusal({"c.yaml": "".join(f"- {{input: a, key{n}: b}}\n" for n in range(99))}).splitlines()
    assert lines[limits.FAULTS :] == ["Only the first 20 faults are listed."]


def test_checks_can_be_left_out_for_commands_that_score_nothing():
    assert load({"c.yaml": "- input: a"}, need_checks=False).cases[0].checks == ()


def test_default_ids_survive_added_and_reordered_cases():
    lines = [ONE, "- {input: Why?, expected: so}\n", "- {input: How long is it now?, expected: a}\n"]
    before = load({"c.yaml": "".join(lines)})
    reordered = load({"c.yaml": "".join(reversed(lines))})
    grown = load({"c.yaml": "- {input: New, expected: b}\n" + "".join(lines)})
    ids = [case.id for case in before.cases]
    assert len(set(ids)) == 3
    assert ids[2].startswith("how-long-is-it-")
    assert [case.id for case in reordered.cases] == ids[::-1]
    assert [case.id for case in grown.cases[1:]] == ids
    assert before.digest == reordered.digest != grown.digest


def test_the_digest_follows_checks_and_scorers_but_not_comments():
    text = "- {input: a, assert: [{type: python, value: file://s.py}]}"
    first = load({"c.yaml": text, "s.py": "def get_assert(output, context): return True"})
    assert load({"c.yaml": f"# a comment\n{text}"}).digest == first.digest
    assert load({"s.py": "def get_assert(output, context): return False"}).digest != first.digest
    assert [file.name for file in first.files] == ["c.yaml", "s.py"]


def test_a_folder_named_like_the_agent_is_the_suite():
    suite = load({"other.yaml": "{", "helpdesk/c.yaml": ONE, "helpdesk/ctxopt.yaml": "timeout: 5"})
    assert (suite.path.name, len(suite.cases), suite.settings.timeout) == ("helpdesk", 1, 5)


def test_other_files_in_the_folder_are_not_cases():
    others = {"README.md": "# Notes", "~$c.xlsx": b"lock", "._c.yaml": b"\0", "data/more.yaml": "{"}
    assert len(load({"c.yaml": ONE, **others}).cases) == 1


def test_a_missing_or_empty_suite_is_refused():
    assert "There is no file or folder nowhere" in refusal({}, path="nowhere")
    assert "It has other/" in refusal({"other/c.yaml": ONE})
    assert "holds no cases" in refusal({"c.yaml": "# none yet"})


def test_columns_map_a_data_sets_names_onto_ours():
    files = {
        "c.jsonl": '{"key": 7, "text": "Lost it", "label": {"intent": "lost_card"}, "source": "web"}',
        "ctxopt.yaml": "columns: {key: id, text: question, label.intent: expected.intent, source: ignore}",
    }
    (case,) = load(files).cases
    assert (case.id, case.input, case.expected) == ("7", {"question": "Lost it"}, {"intent": "lost_card"})


def test_a_mapping_written_backwards_is_pointed_out():
    message = refusal({"c.csv": "question,answer\na,b", "ctxopt.yaml": "columns: {expected: answer}"})
    assert 'No case has "expected", which `columns` maps (their name: ours).' in message


def test_aliases_and_merges_share_values_between_cases():
    text = "- &base {input: {question: a}, expected: x, tags: [t]}\n- {<<: *base, expected: y}"
    assert [(case.expected, case.tags) for case in load({"c.yaml": text}).cases] == [
        ("x", ("t",)),
        ("y", ("t",)),
    ]


def test_facts_default_to_the_expected_text():
    text = """
        - {input: a, expected: {answer: 30 days, sure: true, fee: 1.10}}
        - {input: b, assert: [{type: icontains, value: refund}, {type: not-contains, value: sorry}]}
        """
    assert [case.facts for case in load({"c.yaml": text}).cases] == [("30 days", "1.10"), ("refund",)]


BOMB = "- &a0 [x, x]\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("name", "text", "wanted"),
    [
        ("c.yaml", BOMB, "aliases expand to over 2,000,000 values"),
        ("c.yaml", "- &a [*a]", "no complete `&a`"),
        ("c.yaml", "- &a0 [x]\n" + "".join(f"- &a{n + 1} [*a{n}]\n" for n in range(200)), "nested over 100"),
        ("c.yaml", "[" * 500 + "]" * 500, "nested over 100 levels"),
        ("c.json", "[" * 100_000, "nested over 100 levels"),
        ("c.yaml", "- {input: a, assert: [{type: regex, value: '(a{9999}){9999}'}]}", "repeats multiply"),
        ("c.yaml", f"- vars: {{{', '.join(f'v{n}: [a, b]' for n in range(40))}}}", "over 100,000 cases"),
        ("c.yaml", "a: [{$ref: '#/a'}]\ntests: [{input: a, assert: {$ref: '#/a'}}]", "refer to themselves"),
        ("c.yaml", f"- {{input: a, assert: [{'is-json,' * 1001}]}}", "over 1,000 assertions"),
        ("c.yaml", "tests: file://c.yaml", "pulls itself in"),
        (
            "c.xlsx",
            workbook({"S": [["a"], '<row r="999999"><c r="XFD999999"><v>1</v></c></row>']}),
            "column XFD",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_input_past_a_limit_is_refused(name, text, wanted):
    assert wanted in refusal({name: text})


@pytest.mark.parametrize(("limit", "wanted"), [("CASES", "over 3 cases"), ("FILE_BYTES", "over the limit")])
def test_a_suite_that_is_too_large_is_refused(monkeypatch, limit, wanted):
    monkeypatch.setattr(limits, limit, 3)
    assert wanted in refusal({"c.yaml": ONE * 4})


WORDS = st.sampled_from(
    [
        *columns.KEYS,
        "question",
        "type",
        "value",
        "role",
        "content",
        "tests",
        "$ref",
        "expected.a",
        "__expected",
    ]
)
DATA = st.recursive(
    WORDS | st.sampled_from([None, True, 1.5, "", "{{question}}", "file://", "contains-any", "assert-set"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck))
@given(st.dictionaries(WORDS, DATA, max_size=3), DATA)
def test_a_case_of_any_shape_is_scored_or_refused_without_a_crash(keys, result):
    try:
        suite = load({"c.json": json.dumps([{"input": "a", "expected": "b"} | keys])})
    except InputError as error:
        assert "evals" in str(error)
    else:
        assert all(0 <= scored(case, result).score <= 1 for case in suite.cases)


def test_a_column_that_is_mapped_but_absent_is_mentioned():
    suite = load({"c.csv": "question,label,expected\na,b,b", "ctxopt.yaml": "columns: {author: ignore}"})
    assert suite.notes == ('No case has "author", which `columns` maps (their name: ours).',)


def test_a_missing_input_is_met_with_the_setting_that_maps_it():
    files = {"c.csv": "topic,expected\na,b"}
    setting = refusal(files).split("`")[-2]
    assert load(files | {"ctxopt.yaml": setting}).cases[0].input == {"question": "a"}


@pytest.mark.parametrize(
    ("files", "inputs", "group", "given"),
    [
        ({"c.yaml": "- {input: a, expected: b, group: 7}"}, {"question": "string"}, "7", {"question": "a"}),
        ({"c.csv": "question,expected,Group\na,b, x"}, {}, "x", {"question": "a", "Group": "x"}),
        ({"c.csv": "question,expected,group\na,b,"}, {}, None, {"question": "a", "group": ""}),
        ({"c.csv": "question,expected,input.group\na,b,x"}, {}, None, {"question": "a", "group": "x"}),
        ({"c.csv": "group,expected\nx,b"}, {"group": "string"}, None, {"group": "x"}),
        (
            {"c.csv": "question,expected,chat\na,b,x", "ctxopt.yaml": "columns: {chat: group}"},
            {},
            "x",
            {"question": "a"},
        ),
    ],
)
def test_a_group_is_read_and_a_column_of_that_name_still_reaches_the_agent(files, inputs, group, given):
    (case,) = load(files, inputs).cases
    assert (case.group, case.input) == (group, given)
