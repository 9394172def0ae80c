"""The project that make.py runs, and its scripted model. Tests use the copy in a release's data."""

import itertools
import json
import re

from released.opening import clerk
from support.model_server import Fault, Reply

# Inputs differ in words, so that no way of grouping near-copies can join them.
GOODS = (
    *("anchor", "basket", "candle", "drum", "easel", "fiddle", "globe", "hammock", "inkwell", "jug"),
    *("kettle", "ladder", "mirror", "needle", "oar", "pillow", "quilt", "rake", "saddle", "teapot"),
    *("umbrella", "vase", "whistle", "yarn"),
)
COLOURS = ["red", "green", "blue"]


def agent(body, imports="", model="openai://gpt-4o-mini", fields="question: string"):
    lines = "\n".join(f"        {line}" for line in body.strip().splitlines())
    return f"""\
import llm Model from "{model}"
{imports}
main agent Clerk {{
    model Model
    role "a clerk"
    description "Answer the customer."

    main func(input {{ {fields} }}) {{
        use input.question as question
{lines}
    }}
}}
"""


def lines(*items):
    return "".join(json.dumps(item) + "\n" for item in items)


def order(number, goods):
    colour = COLOURS[number % len(COLOURS)]
    given = {"question": f"What colour is the {goods}?", "record": f"The {goods} is {colour}."}
    return {"id": goods, "input": given, "expected": {"colour": colour}}


def question(text, *checks):
    return {"input": {"question": text}, "assert": checks or [{"type": "contains", "value": "odd"}]}


SHOP = """
use one of {
    none: empty selected
    record: input.record max 2k
} as evidence
generate({ input: "Name the colour.", max_output: 20 }) -> { colour }
"""
ADVISED = """
use one of {
    none: empty selected
    learned: Playbook
} as advice
generate({ input: "Name the colour.", max_output: 20 }) -> { colour }
"""
CONTRACT = """
generate({ input: "Fill the form.", max_output: 200, temperature: 0.5, attempts: 2 }) -> {
    answer
    count: number
    sure: boolean
    tags: list[string]
}
"""
TWICE = """
first = generate({ input: "Answer." })
second = generate({ input: "Answer." })
return { first: first, second: second }
"""
TOOLS_IMPORTS = """\
import file Rules from "./rules.txt"
import memory Notes from "file://./notes.jsonl"
import tool Desk from "mcp://desk"
"""
TOOLS = """
Notes.add({ kind: "asked", text: input.question })
notes = Notes.query({ kind: "asked" })
ticket = Desk.ticket({})
use Rules max 20 as rules
use notes as notes
use ticket as ticket
generate({ input: "Answer." })
"""
DESK = '''\
"""Never gives the same ticket twice, so a read that is made again changes the prompt."""

import uuid

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("desk")


@server.tool(annotations=ToolAnnotations(readOnlyHint=True))
def ticket() -> str:
    return uuid.uuid4().hex


server.run()
'''
STAND_INS = """
ticket = Desk.ticket({})
use ticket as ticket
generate({ input: "Answer." })
"""
CLIENT = '''\
"""No provider's package: its next version might send other bytes."""

import json
import os
import sys
import urllib.request

from ctxopt import one_of

TOOL = {"type": "function", "function": {"name": "look_up", "parameters": {"type": "object"}}}


def post(variable, path, body, headers={}):
    headers = {"content-type": "application/json", **headers}
    request = urllib.request.Request(os.environ[variable] + path, json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as response:
        return response.read().decode()


def answer(case):
    text = one_of("question", whole=case["question"], short=case["question"][:5])
    chat = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]}
    claude = chat | {"model": "claude-haiku-4-5", "max_tokens": 50}
    version = {"anthropic-version": "2023-06-01"}
    feature = version | {"anthropic-beta": "a-feature"}
    texts = {"model": "text-embedding-3-small", "input": [text]}
    return {
        "whole": post("OPENAI_BASE_URL", "/chat/completions", chat),
        "stream": post("OPENAI_BASE_URL", "/chat/completions", chat | {"stream": True}),
        "tool": post("OPENAI_BASE_URL", "/chat/completions", chat | {"tools": [TOOL]}),
        "responses": post("OPENAI_BASE_URL", "/responses", {"model": "gpt-4o-mini", "input": text}),
        "embeddings": post("OPENAI_BASE_URL", "/embeddings", texts),
        "anthropic": post("ANTHROPIC_BASE_URL", "/v1/messages", claude, version),
        "feature": post("ANTHROPIC_BASE_URL", "/v1/messages", claude, feature),
        "ollama": post("OLLAMA_HOST", "/api/chat", chat | {"model": "qwen3"}),
    }


if __name__ == "__main__":
    chat = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": open(sys.argv[2]).read()}]}
    reply = json.loads(post("OPENAI_BASE_URL", "/chat/completions", chat))
    print(json.dumps(reply["choices"][0]["message"]))
'''
# `runner` cannot go with `tools`, so it takes two files to use every setting.
SETTINGS = """\
version: 1
model: {Model: "openai://house-model"}
judge: anthropic://claude-haiku-4-5
prices: {house-model: {input: 2.5, output: 10}}
assert: [{type: llm-rubric, value: Is polite.}, {type: javascript, value: "true"}]
scorer: includes
skip: [javascript]
columns: {text: question, label: expected, category: tags, author: ignore}
tools: {Desk.ticket: {ok: true, text: seven}}
allow: [Desk.close]
timeout: 60
"""
RUNNER_SETTINGS = """\
version: 1
model: openai://gpt-4.1-nano
runner: [python, client.py, "{agent}", "{input_file}"]
"""
ARMS = [
    {"id": "tool:search", "tokens": 100, "required": True},
    {"id": "skill:pdf", "tokens": 300},
    {"id": "file:API.md", "tokens": 400},
    {"id": "memory:name", "tokens": 200},
]
RUBRIC = {"type": "llm-rubric", "value": "Is polite."}

FILES = {
    "plain.as": agent('generate({ input: "Answer." })'),
    "contract.as": agent(CONTRACT),
    "twice.as": agent(TWICE),
    "blank.as": agent('generate({ input: "Say nothing." })'),
    "tools.as": agent(TOOLS, TOOLS_IMPORTS),
    "stand_ins.as": agent(STAND_INS, 'import tool Desk from "mcp://desk"\n'),
    "shop.as": agent(SHOP, fields="question: string\n        record: string"),
    "advised.as": agent(ADVISED, 'import file Playbook from "./playbook.txt"\n'),
    "ruled.as": agent(ADVISED.replace("Playbook", "Rules"), 'import file Rules from "./rules.txt"\n'),
    "client.py": CLIENT,
    "desk.py": DESK,
    "agentscript.mcp.json": json.dumps(
        {"mcpServers": {"desk": {"transport": "stdio", "command": "python", "args": ["desk.py"]}}}
    ),
    "rules.txt": "Be brief, and never promise a refund.\n",
    "notes.jsonl": "",
    "playbook.txt": "## OTHERS\n[misc-00001] helpful=0 harmful=0 :: Greet the customer by name.\n",
    "arms.json": json.dumps(ARMS),
    "turns.jsonl": lines({"kind": "chat", "arms": ["tool:search", "memory:name"], "used": ["memory:name"]}),
    "one.jsonl": lines(question("Are you open?")),
    "two.jsonl": lines(
        question("Do you deliver?"), question('Is the café "près" 東京 \U0001f600?\n\tThanks')
    ),
    "refused.jsonl": lines(*map(question, ["Something forbidden.", "Something endless.", "Something mild."])),
    "judged.jsonl": lines(question("May I pay later?", RUBRIC, RUBRIC | {"threshold": 0.5})),
    "unlabelled.jsonl": lines(
        order(1, "lantern") | {"expected": None, "assert": [{"type": "as-good-as-baseline"}]}
    ),
    "orders.jsonl": lines(*itertools.starmap(order, enumerate(GOODS))),
    "few.jsonl": lines(*itertools.starmap(order, enumerate(GOODS[:3]))),
    "painted.jsonl": lines(
        *(
            {
                "id": goods,
                "input": {"question": f"What colour is the {goods}?"},
                "expected": {"colour": "blue"},
            }
            for goods in GOODS[:18]
        )
    ),
    "settings/ctxopt.yaml": SETTINGS,
    "settings/cases.csv": "text,label,category,author\nWhere is my ticket?,reply,desk,nobody\n",
    "runner/ctxopt.yaml": RUNNER_SETTINGS,
    "runner/cases.jsonl": lines(question("Who runs this?")),
}

ADVICE = "Unless a record says otherwise, the stock is blue."
BLANK = {
    "model": "gpt-4o-mini",
    "choices": [{"index": 0, "message": {"role": "assistant", "content": ""}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 20, "completion_tokens": 0},
}
_numbers = itertools.count(1)


def model(request):
    if request.format == "embeddings":
        return ""
    if "tools" in request.body:
        return Reply(tool=("look_up", {"what": "hours"}))
    # No two free answers are alike, so a result shows which sample it was given.
    number = next(_numbers)
    text = f"reply {number} is {'odd' if number % 2 else 'even'}"
    answers = {
        "You are the reflector": {"key_insight": ADVICE, "bullet_tags": []},
        "You are the curator": {"operations": [{"type": "ADD", "section": "OTHERS", "content": ADVICE}]},
        "You grade": {"reason": text, "pass": True, "score": 0.75},
        "You compare": {"reason": text, "better": "a"},
        "Name the colour": clerk(request),
        "Say nothing": Fault(200, body=BLANK),
        "forbidden": Fault(400, "The prompt was filtered.", "content_filter"),
        "endless": Fault(400, "The prompt is too long.", "context_length_exceeded"),
        # The first answer breaks the contract, so that a repair prompt is stored too.
        r"(?is)Fill the form.*previous": {"answer": text, "count": number, "sure": True, "tags": ["a"]},
        "Fill the form": {"answer": text},
    }
    asked = f"{request.system}\n{request.user}"
    return next((answer for words, answer in answers.items() if re.search(words, asked)), text)
