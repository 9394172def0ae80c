import json
from pathlib import Path

import pytest

from support import newsroom
from support.model_server import Fault
from support.programs import agent
from support.shop import ctxopt, ctxopt_json
from support.worlds import web_server

ASK = 'generate({ input: "Go" }) -> { text \n done: boolean }'
TODOS = f"""todos = Grep.run({{ path: "notes.txt", pattern: input.word }})
use todos max 300 as todos
use input.word
{ASK}"""
TWO_STAGES = f"""draft = {ASK}
use draft.text as draft
{ASK}"""
SUITE = ("--fixtures", "cases.jsonl")


@pytest.fixture(autouse=True)
def scripted(server):
    server.answer = lambda request: {"text": "word " * 200, "done": False}


def project(body, cases=30, top='import tool Grep from "sh://grep"'):
    Path("agent.as").write_text(
        f'import llm M from "openai://m" {top}\nmain agent A {{ model M role "r" description "d"\n'
        f"main func(input {{ word: string \n count: number }}) {{\n{body}\n}} }}\n"
    )
    Path("notes.txt").write_text("".join(f"TODO {n}: water the plants\n" for n in range(9)))
    rows = [{"input": {"word": "TODO", "count": n}, "expected": {"done": False}} for n in range(cases)]
    Path("cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return Path("agent.as")


def offered():
    return {
        site["label"]: [(c["source"], c["budget"]) for c in site["candidates"]]
        for site in ctxopt_json("sites", "agent.as")
    }


def test_sizes_and_fields_are_learnt_without_a_call(server):
    project(TODOS)
    said = ctxopt("propose", "agent.as", *SUITE).stderr
    assert offered() == {
        "todos": [
            ("todos", "300"),
            ("todos", "1900"),
            ("todos.matches", "300"),
            ("todos.matches", "180"),
            (None, None),
        ],
    }
    assert 'agent.as:6:1: warning: `max 300` leaves only {"ok":true} of `todos`' in said
    assert server.requests == []


@pytest.mark.parametrize("suite", [(), SUITE])
def test_requests_stay_the_same_and_proposing_again_changes_nothing(server, suite):
    source = project(TODOS, cases=1)
    ctxopt("eval", "agent.as", *SUITE)
    ctxopt("propose", "agent.as", *suite)
    once = source.read_bytes()
    assert ctxopt_json("eval", "agent.as", *SUITE)["calls"] == {"sent": 0, "cached": 1}
    again = ctxopt("propose", "agent.as", *suite)
    assert (source.read_bytes(), again.stdout) == (once, "")
    assert ("HOLLOW_BUDGET" in again.stderr) == bool(suite)


def test_diff_prints_what_would_be_written():
    source = project(TODOS)
    before = source.read_bytes()
    shown = ctxopt("propose", "agent.as", "--diff").stdout
    assert source.read_bytes() == before
    assert "+    none: empty" in shown
    assert ctxopt("propose", "agent.as").stdout == shown


def test_without_cases_budgets_are_guessed_but_never_for_a_tools_result():
    project(
        f"""found = Grep.run({{ path: ".", pattern: "x" }})
        alias = found
        use found max 2k as found
        use alias as alias
        use found.matches max 2k as matches
        use input.word as word
        use input.count as count
        use Notes as notes
        {ASK}""",
        top='import tool Grep from "sh://grep" import file Notes from "notes.txt"',
    )
    said = ctxopt("propose", "agent.as").stderr
    assert {label: [budget for _, budget in rest[:-1]] for label, rest in offered().items()} == {
        "found": ["2k", None],
        "alias": [None],
        "matches": ["2k", "2k", "2k"],
        "notes": [None],
    }
    assert "`found` is a tool's result" in said


@pytest.mark.parametrize(("put", "value"), [("all.add(CALL)", "all[0]"), ("state.last = CALL", "state.last")])
def test_no_budget_is_guessed_for_a_tools_result_that_was_put_in_another_value(put, value):
    put = put.replace("CALL", 'Grep.run({ path: ".", pattern: "x" })')
    project(f"use input.word\nall = [] state = {{}} {put}\nuse {value} as found\n{ASK}")
    ctxopt("propose", "agent.as")
    assert offered()["found"] == [(value, None), (None, None)]


@pytest.mark.parametrize(
    ("body", "budgets"),
    [
        (TWO_STAGES, [None, "500"]),
        (
            f"""draft = "" done = false
            use draft as draft
            loop until done max 3 {{ reply = {ASK} draft += reply.text done = reply.done }}""",
            [None, "500"],
        ),
        (f"reply = {ASK} if not reply.done {{ use reply.text as draft\n{ASK} }}", [None, "500"]),
        (
            f"""reply = {ASK} found = Grep.run({{ path: "notes.txt", pattern: reply.text }})
            use found.matches as draft\n{ASK}""",
            [None],
        ),
    ],
    ids=["a reply", "a loop that a reply ends", "a branch that a reply takes", "a tool asked about a reply"],
)
def test_values_that_hang_on_replies_are_bought_once_on_a_few_cases(server, body, budgets):
    project(f"use input.count as count\n{body}")
    assert "up to about 0" not in ctxopt("propose", "agent.as", *SUITE, "--estimate").stdout
    assert server.requests == []
    ctxopt("propose", "agent.as", *SUITE, "--diff")
    sent = len(server.requests)
    assert len({request.user.split("\n")[3] for request in server.requests}) == 12
    ctxopt("propose", "agent.as", *SUITE)
    assert [budget for _, budget in offered()["draft"][:-1]] == budgets
    assert len(server.requests) == sent
    assert ctxopt_json("eval", "agent.as", *SUITE)["calls"]["cached"] == sent


def test_a_later_value_that_no_reply_touches_is_free(server):
    words = f"[input.word + '{'y' * 500}']"
    project(f"{ASK}\nfor word in {words} max 2 {{ use input.count\nuse word as word\n{ASK} }}")
    ctxopt("propose", "agent.as", *SUITE)
    assert (list(offered()), server.requests) == (["word"], [])


def test_a_cap_leaves_a_guess_and_an_outage_leaves_the_source(server):
    source = project(TWO_STAGES)
    before = source.read_bytes()
    server.answer = lambda request: Fault(500)
    assert "--max-calls 0" in ctxopt("propose", "agent.as", *SUITE, code=3).stderr
    assert source.read_bytes() == before
    assert "guessed" in ctxopt("propose", "agent.as", *SUITE, "--max-calls", 0).stderr
    assert offered()["draft"] == [("draft.text", None), ("draft.text", "1k")]


def test_outside_reads_are_made_but_none_with_a_made_up_reply():
    body = f"""page = Web.get({{ url: "/first" }})
    use page as page
    reply = {ASK}
    Web.get({{ url: reply.text }})"""
    with web_server(lambda request: (200, "a page")) as (url, seen):
        project(body, top=f'import tool Web from "{url}"')
        assert "not counted" in ctxopt("propose", "agent.as", *SUITE, "--estimate").stdout
        assert seen == []
        ctxopt("propose", "agent.as", *SUITE)
    assert ("page.body", None) in offered()["page"]
    assert [request.path for request in seen] == ["/first"]


@pytest.mark.parametrize(
    ("body", "why"),
    [
        (f"{ASK} use input.word", "no `generate` can see it"),
        (f"if input.count > 99 {{ use input.word {ASK} }}", "no case brings it into a prompt"),
        (f"empty = 1 use empty {ASK}", "the keyword `empty`"),
        (f"use input.count < 500 {ASK}", "write `max 500`"),
    ],
)
def test_a_use_that_makes_no_site_is_left_with_the_reason(body, why):
    before = project(body).read_bytes()
    assert why in ctxopt("propose", "agent.as", *SUITE).stderr
    assert Path("agent.as").read_bytes() == before


def test_imported_agents_get_sites_too_and_keep_their_bytes():
    project("B(input)", top='import agent B from "b.as"')
    helper = (
        f'\ufeffagent B {{ model M role "r" description "d" main func(x) {{\nuse "a rule" as w\n{ASK} }} }}'
    )
    Path("b.as").write_bytes(helper.replace("\n", "\r\n").encode())
    ctxopt("propose", "agent.as", *SUITE)
    ctxopt("flatten", "agent.as", "--in-place")
    assert Path("b.as").read_bytes() == helper.replace("\n", "\r\n").encode()
    ctxopt("propose", "agent.as", *SUITE)
    assert list(offered()) == ["w"]


def test_an_agent_that_cannot_be_measured_is_refused():
    before = project(f"x = input.missing use x {ASK}").read_bytes()
    assert "fails on every case" in ctxopt("propose", "agent.as", *SUITE, code=2).stderr
    assert Path("agent.as").read_bytes() == before
    Path("agent.py").write_text("def main(case): pass")
    said = ctxopt("propose", "agent.py:main", code=2).stderr
    assert all(way in said for way in ("ctxopt profile", "ctxopt trim", "one_of("))


def names():
    return {s["name"]: [c["name"] for c in s["candidates"]] for s in ctxopt_json("sites", newsroom.SUITE[0])}


def test_seven_uses_give_few_candidates_and_none_for_the_question(server):
    newsroom.open_newsroom(server, cases=4)
    assert "5 sites with 96 selections" in ctxopt("propose", *newsroom.SUITE).stderr
    assert names() == {
        "Editor.draft": ["max_200", "max_740", "none"],
        "Editor.house style": ["whole", "none"],
        "source material": ["whole", "first_1", "first_3", "none"],
        "Reporter.draft": ["max_300", "max_1800"],  # the instruction speaks of a draft
        "Reporter.house style": ["whole", "none"],
    }


@pytest.mark.parametrize(("size", "shown"), [(0, 0), (2, 2), (12, 3)])
def test_the_first_items_are_that_many_and_a_shorter_list_does_not_fail(server, size, shown):
    newsroom.open_newsroom(server, cases=2)
    ctxopt("propose", *newsroom.SUITE, "--only", "source material")
    given = newsroom.case(0)["input"] | {"sources": [f"item {n} " * (n + 1) for n in range(size)]}
    ctxopt("run", newsroom.SUITE[0], "--select", "source material=first_3", "--input", json.dumps(given))
    assert server.requests[0].user.count('  "item') == shown


@pytest.mark.parametrize(
    "body",
    [
        "rows = Web.get({ url: '/' }).json\nuse rows as rows",
        "rows = []\nuse rows as rows\nrows.add(input.word)",
        "rows = []\nuse rows as rows\nother = rows\nother.add(1)",
        "rows = none\nif input.count > 0 { rows = [1] }\nuse rows as rows",
        "all = { rows: [] }\nall.rows = input.word\nuse all.rows as rows",
    ],
)
def test_no_loop_is_written_over_what_may_be_no_list_or_may_still_grow(body):
    source = project(
        f"use input.word as task\n{body}\n{ASK}", top='import tool Web from "http://127.0.0.1:1"'
    )
    ctxopt("propose", "agent.as")
    assert "one of" in source.read_text() and "parallel" not in source.read_text()


@pytest.mark.parametrize(
    ("body", "droppable"),
    [
        ("use input.a as a", []),
        ("use input as everything", []),
        ("use input.a as a\nuse input.b as b", []),
        ("use input.subject as a\nuse input.email as b", []),
        ("use input.question as a\nuse input.b as go\nuse input.c as c", ["c"]),
        ("use input.a as user_question\nuse input.b as b", ["b"]),
        ("words = 'Q: ' + input.query\nuse words as a\nuse input.b as b", ["b"]),
        ("found = T.read({ path: input.a })\nuse 'rule' as rule\nuse found.content as a", ["rule"]),
    ],
)
def test_no_selection_leaves_the_model_without_its_task(body, droppable):
    Path("agent.as").write_text(agent(f"{body}\n{ASK}", top='import tool T from "file://."'))
    ctxopt("propose", "agent.as")
    assert [label for label, forms in offered().items() if (None, None) in forms] == droppable


def test_no_loop_is_written_in_an_agent_that_another_program_may_pass_other_things():
    helper = Path("b.as")
    helper.write_text(
        f'agent B {{ model M role "r" description "d" main func(x) {{ use x.question\nuse x.rows\n{ASK} }} }}'
    )
    project("B({ question: input.word, rows: [1, 2, 3, 4] })", top='import agent B from "b.as"')
    ctxopt("propose", "agent.as")
    assert "one of" in helper.read_text() and "parallel" not in helper.read_text()


def test_many_uses_keep_their_best_cuts_alone():
    uses = "".join(f"use input.part{n} max {n + 1}k as part{n}\n" for n in range(7))
    Path("agent.as").write_text(agent(f"use input.question\n{uses}{ASK}"))
    ctxopt("propose", "agent.as")
    assert [len(forms) for forms in offered().values()] == [2, 2, 2, 2, 3, 3, 3]


@pytest.mark.parametrize(
    ("flags", "made"),
    [
        (["--only", "Editor.draft", "--only", "sources"], ["draft", "source material"]),
        (
            ["--pin", "Editor.draft=max_200", "--pin", "write.draft=max_300", "--pin", "sources=whole"],
            ["Editor.house style", "Reporter.house style"],
        ),
    ],
)
def test_only_and_pin_name_a_use_as_they_would_its_site(server, flags, made):
    newsroom.open_newsroom(server, cases=2)
    ctxopt("propose", *newsroom.SUITE, *flags)
    assert list(names()) == made


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--only", "draft"], "Name one of them: Editor.draft, Reporter.draft."),
        (["--only", "sorce material"], "Did you mean 'source material'?"),
        (["--pin", "Editor.draft=none"], "whose only form is 'max_200'"),
        (["--pin", "Editor.draft=max_200", "--only", "Editor.draft"], "both --only and --pin"),
    ],
)
def test_a_bad_limit_changes_nothing(server, flags, message):
    newsroom.open_newsroom(server, cases=2)
    assert message in ctxopt("propose", *newsroom.SUITE, *flags, code=2).stderr
    assert (names(), server.requests) == ({}, [])


def test_values_are_measured_under_a_pin_whose_marker_stays(server):
    project(f'use one of {{ a: "plain"\nb: "pinned" }} as tone\n{TWO_STAGES}', cases=1)
    ctxopt("propose", "agent.as", *SUITE, "--pin", "tone=b")
    assert all("pinned" in request.user for request in server.requests) and server.requests
    assert ctxopt_json("sites", "agent.as")[0]["pick"] == "a"
