import json
from pathlib import Path

from support.shop import ctxopt_json

AGENT = """\
import json, os, urllib.request
from ctxopt import one_of

PAGES = {"select": "Ships leave at dawn. The port is Porto.", "deep": "The port is Porto."}
PAGES["compress"] = "Ships leave at dawn, and come back at dusk. " * 4 + "The port is Porto."


def ask(text):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]}).encode()
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "content-type": "application/json"}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]


def answer(case):
    kind = case["kind"]
    page = "" if kind == "deep" else PAGES.get(kind, "")
    text = one_of("form", first=lambda: page if kind == "compress" else page[:20], whole=lambda: page)
    if one_of("depth", shallow=False, deep=True) and kind == "deep":
        text = PAGES["deep"]
    if kind in ("summary", "apart"):
        summary = ask("Sum up: The port is Porto.")
        text = summary if kind == "summary" else ""
    return ask(f"{kind}: {text[:100]} {case.get('hint', '')}")
"""


def test_a_python_agent_is_explained_from_its_prompts_and_candidates(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server.script("no idea")
    Path("agent.py").write_text(AGENT)
    inputs = [{"kind": kind} for kind in ("select", "compress", "summary", "apart", "deep")]
    inputs += [{"kind": "shown", "hint": "Porto"}, {"kind": "unused", "other": "Porto"}]
    Path("cases.json").write_text(json.dumps([{"input": given, "expected": "Porto"} for given in inputs]))
    command = ("explain", "agent.py:answer", "--fixtures", "cases.json", "--concurrency", "1")

    def explained(*flags):
        return [
            (c["operation"], c["findings"][0]["candidate"]) for c in ctxopt_json(*command, *flags)["cases"]
        ]

    assert explained("--events", "log.jsonl") == [
        ("select", "whole"),
        ("compress", None),
        ("compress", None),
        ("isolate", None),
        (None, None),
        ("model", None),
        ("select", None),
    ]
    assert len(server.requests) == 8
    assert '"item_id":"agent.py#answer[form]=whole"' in Path("log.jsonl").read_text()
    assert explained("--probe")[4] == ("select", "deep")
