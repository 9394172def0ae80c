import pytest
from hypothesis import given, settings

from ctxopt_parser.agentscript import checks, flatten, markers, parsing
from ctxopt_parser.agentscript.uses import EMPTY, Form, open_sites, plain_uses
from ctxopt_parser.errors import SourceError
from support.programs import ENTRY, agent, behaviour, load, programs, reload

ASK = "generate({ input: 1 })"


def opened(text, *forms):
    program = load(text)
    return open_sites(program, dict.fromkeys(plain_uses(program), (*forms, EMPTY)))[ENTRY]


@pytest.mark.parametrize(
    ("before", "forms", "after"),
    [
        (
            '  use input max 1.5k as "a b" // why',
            [Form(None, 700), Form(None, 3000), Form("rows", 1500), Form()],
            "  use one of {\n    max_1500: input max 1.5k selected\n    max_700: input max 700\n"
            "    max_3k: input max 3k\n    rows: input.rows max 1500\n    whole: input\n"
            '    none: empty\n  } as "a b" // why',
        ),
        (
            "\tuse input x = 1",
            [Form("max"), Form("none"), Form("whole")],
            "\tuse one of {\n\t\twhole: input selected\n\t\tmax_: input.max\n\t\tnone_: input.none\n"
            '\t\twhole_: input.whole\n\t\tnone: empty\n\t} as "0"\n\t x = 1',
        ),
        (
            "  rows_first_1 = 0\n  use input.rows as l",
            [Form(None, 90, 1)],
            "  rows_first_1 = 0\n  rows_first_1_ = parallel for item in input.rows max 1 { item }\n"
            "  use one of {\n    whole: input.rows selected\n    first_1: rows_first_1_ max 90\n"
            "    none: empty\n  } as l",
        ),
        (
            "use { a: input.a, b: 2 } as l",
            [Form("a")],
            "use one of {\n    whole: { a: input.a, b: 2 } selected\n    a: input.a\n    none: empty\n} as l",
        ),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_use_becomes_a_site_in_the_style_of_its_file(before, forms, after, newline):
    assert opened(agent(before).replace("\n", newline), *forms) == agent(after).replace("\n", newline)


def test_a_last_line_with_no_end_gets_the_line_ends_of_those_above():
    text = opened("agent A {\r\nmain func(input) { use input } }")
    assert text.count("\n") == text.count("\r\n") == 4


def test_a_site_that_would_pass_a_limit_is_refused_and_not_called_a_bug():
    with pytest.raises(SourceError, match="would take this file past a limit"):
        opened(agent("use input" + ".a" * (parsing.MAX_DEPTH - 4)))


def test_a_use_knows_its_place_in_the_prompt_and_whether_it_is_seen():
    body = f"""
    use one of {{ none: empty \n b: 1 }} as gone
    if input {{ use 1 }} else {{ use 2 \n use 3 {ASK} }}
    use 4
    x = [parallel for i in input max 1 {{ use 5 {ASK} }}]
    use 6
    """
    uses = plain_uses(load(agent(body, header="use 0")))
    assert [(use.node.value.text, use.label, use.seen) for use in uses] == [
        ("0", "0", True),
        ("1", "1", False),
        ("2", "1", True),
        ("3", "2", True),
        ("4", "1", True),
        ("5", "2", True),
        ("6", "2", False),
    ]


@settings(derandomize=True, deadline=None, max_examples=50)
@given(programs())
def test_new_sites_change_no_request_and_their_markers_can_move(text):
    program = load(text)
    program = reload(program, flatten.flatten(program)) if len(text) % 2 else program  # for more plain uses
    result = reload(program, open_sites(program, {use: [Form(None, 3)] for use in plain_uses(program)}))
    assert plain_uses(result) == []
    assert [finding for finding in checks.check(result) if not finding.warning] == []
    assert markers.unwritable(result) == {}
    assert behaviour(result) == behaviour(program)
