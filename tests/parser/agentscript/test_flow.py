import pytest

from ctxopt_parser.agentscript.checks import unseen_input
from support.programs import agent, load

ASK = 'generate({ input: "Go." })'
TOP = 'import memory N from "file://n.jsonl" import tool T from "file://."'


def warns(body, functions=""):
    text = agent(body, top=TOP).removesuffix("}\n") + functions + "}\n"
    return [finding.code for finding in unseen_input(load(text))] == ["UNSEEN_INPUT"]


@pytest.mark.parametrize(
    ("body", "functions"),
    [
        (ASK, ""),
        (f"x = input.a\n{ASK}", ""),
        (f"{ASK}\nuse input.a", ""),
        (f"if true {{ use input.a }}\n{ASK}", ""),
        ("use input.a\nf()", f"func f() {{ {ASK} }}"),
        ('f({ a: input.a, b: "fixed" })', f"func f(x) {{ use x.b\n{ASK} }}"),
        (f'x = T.read({{ path: "a" }})\nuse x\n{ASK}', ""),
    ],
)
def test_an_input_that_reaches_no_prompt_is_pointed_out(body, functions):
    assert warns(body, functions)


@pytest.mark.parametrize(
    ("body", "functions"),
    [
        ("input.a", ""),
        ('generate({ input: "Q: " + input.a })', ""),
        (f"use one of {{ none: empty\na: input.a }} as a\n{ASK}", ""),
        (f"all = []\nuse all\nall.add(input.a)\n{ASK}", ""),
        (f"all = []\nfill(all, input)\nuse all\n{ASK}", "func fill(to, x) { to.add(x) }"),
        (f'word = "no"\nif input.a {{ word = "yes" }}\nuse word\n{ASK}', ""),
        (f"x = T.read({{ path: input.a }})\nuse x.content\n{ASK}", ""),
        (f"N.add({{ text: input.a }})\nx = N.query({{}})\nuse x\n{ASK}", ""),
        (f"x = parallel for i in input.a max 2 {{ i.b }}\nuse x\n{ASK}", ""),
        (f"x = f(input)\nuse x.b\n{ASK}", "func f(y) { return { b: y.a } }"),
        (f"x = {{}}\nx.b = input.a\nuse x.b\n{ASK}", ""),
    ],
)
def test_no_way_for_it_to_arrive_is_missed(body, functions):
    assert not warns(body, functions)
