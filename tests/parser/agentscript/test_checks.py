import pytest

from ctxopt_parser.agentscript import checks
from support.programs import agent, load
from support.shop import ctxopt

TOP = (
    'import tool T from "file://." import tool P from "mcp://p" import tool O from "host://optimizer" '
    'import memory Notes from "file://n.jsonl" import file F from "f.md" agent B { func f(a) { } }'
)
ASK = "generate({ input: 1 })"
SITE = "use one of {\na: 1\nb: empty\n} as l\n"


def codes(text):
    return " ".join(sorted(finding.code for finding in checks.check(load(text))))


def parallel(body):
    return f"v = [] parallel for i in input max 2 {{ {body} }}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ""),
        ('import file F from "a" import file F from "b"', "DUPLICATE_IMPORT"),
        ('import memory S from "sqlite://a#x" import memory S from "sqlite://a#y"', "DUPLICATE_IMPORT"),
        ("main agent A { main func() {} } agent A {}", "DUPLICATE_AGENT"),
        ("main agent { main func() {} } main agent {}", "DUPLICATE_AGENT DUPLICATE_MAIN_AGENT"),
        ("agent A { main func f() {} func f() {} }", "DUPLICATE_FUNCTION"),
        ("agent A { main func() {} main func g() {} }", "DUPLICATE_MAIN_FUNC"),
        ("agent A { main func(a, a) {} }", "DUPLICATE_PARAM"),
        ("agent A {} agent B {}", "MISSING_MAIN_AGENT"),
        ("agent A { func main() {} }", "MISSING_MAIN_FUNC"),
        ('import file A from "a" agent A { main func() {} }', "DUPLICATE_BINDING"),
        ("agent A { main func A() {} }", "DUPLICATE_BINDING"),
        ("agent A { main func(A) {} }", "PARAM_SHADOWS_IMPORT"),
        ("agent A { main func f(f) { f = 1 } }", ""),
        ("agent A { main func(x {}) {} }", "INVALID_PARAM_CONTRACT"),
        ("agent A { main func() {} func f(input {}) {} }", "INVALID_PARAM_CONTRACT"),
        ("agent A { main func(input { a: json\na: json }) {} }", "DUPLICATE_CONTRACT_FIELD"),
        ('import file F from "a" agent A { use [F.a, 1] main func() {} }', ""),
        ("agent A { use f main func f() {} }", "INVALID_AGENT_USE INVALID_USE_RESOURCE"),
        (f"agent A {{ main func() {{ {ASK} }} }}", " ".join(["MISSING_GENERATE_CONFIG"] * 3)),
        (
            f'import llm M from "m" agent A {{ model M role "r" main func() {{ if 1 {{ description "d"'
            f" {ASK} }} {ASK} }} }}",
            "MISSING_GENERATE_CONFIG",
        ),
    ],
)
def test_declarations_are_checked(text, expected):
    assert codes(text) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("x += 1 x.anything", ""),
        ("x = x", "UNKNOWN_IDENTIFIER"),
        ("if input { x = 1 } x", "UNKNOWN_IDENTIFIER"),
        ("loop until x max 0 { x = 1 } repeat * 0 { }", "UNKNOWN_IDENTIFIER"),
        ("F = 1", "IMMUTABLE_ASSIGNMENT"),
        ("for T in input max 1 { T = 1 use T }", ""),
        ("len(input)", "UNKNOWN_FUNCTION UNKNOWN_IDENTIFIER"),
        ("B.g() B()", "UNKNOWN_FUNCTION UNKNOWN_FUNCTION"),
        ("input() T() input[0]()", "NOT_CALLABLE NOT_CALLABLE NOT_CALLABLE"),
        ("B.f() A() Notes.add()", " ".join(["INVALID_ARGUMENT_COUNT"] * 3)),
        ("use Notes.relevant(input) max 1k", "INVALID_USE_CALL INVALID_USE_RESOURCE UNKNOWN_MEMORY_METHOD"),
        ("model M.x", "INVALID_MODEL_REFERENCE"),
        ("model Z", "UNKNOWN_MODEL"),
        ("model T", "INVALID_MODEL_BINDING"),
        ("role 'a' + 'b'", "INVALID_CONFIG_VALUE_TYPE"),
        ("generate({})", "INVALID_GENERATE_INPUT"),
        ("generate({ input: 1, input: 2 })", "DUPLICATE_GENERATE_OPTION"),
        ("generate({ input: 1, top_p: 2 })", "UNKNOWN_GENERATE_OPTION"),
        (
            "generate({ input: 1, attempts: 2.0, temperature: 0, think: 'low', strict: true, debug: false })",
            "",
        ),
        ("generate({ input: 1, attempts: 0 })", "INVALID_GENERATE_ATTEMPTS"),
        ("generate({ input: 1, attempts: 1.5 })", "INVALID_GENERATE_ATTEMPTS"),
        ("generate({ input: 1, temperature: input })", "INVALID_GENERATE_TEMPERATURE"),
        ("generate({ input: 1, think: 'hard' })", "INVALID_GENERATE_THINK"),
        ("generate({ input: 1, strict: none, debug: 1 })", "INVALID_GENERATE_DEBUG INVALID_GENERATE_STRICT"),
        ("generate({ input: 1, max_output: 0 })", "INVALID_GENERATE_MAX_OUTPUT"),
        ("generate({ input: 1, max_output: 1K })", "INVALID_GENERATE_MAX_OUTPUT_UNIT"),
        (f"{ASK} -> {{ a\na }}", "DUPLICATE_CONTRACT_FIELD"),
        ("use 1 max 0 use 1 max 2kb", "INVALID_BUDGET INVALID_BUDGET_UNIT"),
        (f"use [{ASK}]", "INVALID_USE_CALL"),
        ("use { a: [M, B], M: F }", "INVALID_USE_RESOURCE INVALID_USE_RESOURCE"),
        ("use 1 as tool\nuse 1 as user\nuse 1 as System", "RESERVED_CONTEXT_LABEL"),
        ("for i in input max 0 { }", "INVALID_ITERATION_LIMIT"),
        ("parallel for i in input max 0 { i }", "INVALID_PARALLEL_FOR_LIMIT"),
        (parallel("return i"), "INVALID_PARALLEL_FOR_BODY"),
        (parallel("i = 1 i.a = 1 w = [] if i { w = 2 w.add(1) } v[0].add(1) T.read(1) Notes.query(1)"), ""),
        (parallel("v = 1 i"), "PARALLEL_FOR_OUTER_ASSIGNMENT"),
        (parallel("if i { i = 1 } i"), "PARALLEL_FOR_OUTER_ASSIGNMENT"),
        (parallel("v.a.b = 1 v.add(1)"), "PARALLEL_FOR_OUTER_MUTATION PARALLEL_FOR_OUTER_MUTATION"),
        *[
            (parallel(f"if i {{ {call}(1) }} i"), "PARALLEL_FOR_EFFECTFUL_CALL")
            for call in ("Notes.add", "T.write", "P.read", "O.specialize")
        ],
        ("use input < 500", "COMPARISON_AS_BUDGET"),
        (
            f"use one of {{\na: input max 1k\nb: input max 1000\nc: input\n}} as l\n{ASK}",
            "IDENTICAL_CANDIDATES",
        ),
    ],
)
def test_statements_are_checked(body, expected):
    assert codes(agent(body, top=TOP)) == expected


@pytest.mark.parametrize(
    ("body", "header", "seen"),
    [
        (f"{SITE} {ASK}", "", True),
        (f"{SITE} if input {{ return {ASK} }}", "", True),
        (f"{SITE} if input {{ return 1 }} {ASK}", "", True),
        ("", f"{SITE} func f() {{ {ASK} }}", True),
        ("", SITE, False),
        (f"{ASK} {SITE}", "", False),
        (f"if input {{ {SITE} }} {ASK}", "", False),
        (f"repeat * 2 {{ {ASK} {SITE} }}", "", False),
        (f"{SITE} f()", f"func f() {{ {ASK} }}", False),
        (f"{SITE} return 1 {ASK}", "", False),
    ],
)
def test_a_site_is_seen_only_by_a_generate_below_it_in_its_scope(body, header, seen):
    assert codes(agent(body, header)) == ("" if seen else "UNSEEN_SITE")


def test_node_imports_need_to_be_allowed_in_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "agentscript.npm.json").write_text('{"allow": {"node": ["path"]}}')
    (tmp_path / "a.as").write_text('import tool Yes from "node:path"\nimport tool No from "node:fs"')
    (finding,) = [line for line in ctxopt("check", code=1).stdout.splitlines() if line.startswith("a.as")]
    assert finding.startswith("a.as:2:1: ")
    assert finding.endswith("[UNAUTHORIZED_TOOL_IMPORT]")


def test_findings_come_in_order_with_their_lines():
    findings = checks.check(load(agent("x = null\r\ngenerate({ input: 1, limit: 500 })")))
    assert [(f.line, f.column, f.text, f.message.partition(". ")[2]) for f in findings] == [
        (2, 5, "x = null", "Write `none`."),
        (3, 22, "generate({ input: 1, limit: 500 })", "Write `max_output: 500`."),
    ]


EMPTY = "use one of {\na: 1\nb: empty selected\n} as l\n"
BARE = "generate({ input: 'bare' })"


@pytest.mark.parametrize(
    ("header", "body"),
    [
        ("", ASK),
        ("", f"{ASK} {EMPTY} {BARE} use input {ASK}"),
        ("", f"{EMPTY} {EMPTY} x = [{BARE}] return {BARE}"),
        ("", f"{EMPTY} {SITE} {ASK}"),
        ("", f"use input {EMPTY} {ASK}"),
        ("", f"use one of {{\na: none\nb: empty\n}} as l\n{ASK}"),
        ("", f"if input {{ {EMPTY} {BARE} }} else {{ {ASK} }} {ASK}"),
        ("", f"{EMPTY} if {BARE} {{ use input {ASK} }} else {{ {BARE} }} {BARE}"),
        ("", f"{EMPTY} loop until {BARE} max 2 {{ {BARE} use input }} {BARE}"),
        ("", f"for i in {ASK} max 2 {{ {EMPTY} repeat * 2 {{ {BARE} }} }}"),
        ("", f"{EMPTY} x = [parallel for i in input max 2 {{ use i {ASK} }}, {BARE}]"),
        (f"{EMPTY} func f() {{ use 1 {ASK} }} func g() {{ {BARE} }}", BARE),
        ("use 'always'", f"{EMPTY} {ASK}"),
        (f"func f() {{ {ASK} }}", f"{EMPTY} f()"),
        (f"func f() {{ {EMPTY} {BARE} }}", "use input f()"),
    ],
)
def test_a_generate_that_sees_only_empty_sites_has_no_context(header, body):
    """Each BARE is reported, and no ASK."""
    found = checks.generates_without_context(load(agent(body, header)), {})
    assert [f.text[f.column - 1 :][: len(BARE)] for f in found] == [BARE] * (header + body).count(BARE)


def test_the_selection_decides_which_sites_are_empty_in_imported_agents_too():
    other = f"agent B {{ func f() {{ {SITE}{ASK} }} }}"
    loaded = load(agent(EMPTY + ASK, top='import agent B from "b.as"'), {"b.as": other})
    (found,) = checks.generates_without_context(loaded, {"agent.as#A.main[l]": "a", "b.as#B.f[l]": "b"})
    assert (found.path.name, found.line, found.code, found.warning) == ("b.as", 5, "NO_CONTEXT", True)
    assert "(`l`)" in found.message


def test_check_does_not_report_a_generate_without_context():
    assert codes(agent(EMPTY + ASK)) == ""
