"""`runner:` with small scripts in production's place, and with `ctxopt run` as a whole runtime."""

import asyncio
import json
import os
import shutil
import sys
from pathlib import Path

import psutil
import pytest
from typer.testing import CliRunner

from ctxopt.agents.loading import load_agent
from ctxopt.cli.main import app
from ctxopt.core.case import Case, StandIn
from ctxopt.core.errors import CapReached, InputError
from ctxopt.core.selection import choose
from ctxopt.core.variant import Variant
from ctxopt.experiment.options import Options
from ctxopt.experiment.session import open_session
from ctxopt.runners import workspace
from ctxopt.suite.settings import Settings
from support.cluster import until
from support.model_server import KEY, Fault
from support.worlds import read_tree, write_tree

AGENT = """\
import llm M from "openai://test-model"
import tool Crm from "host://crm"

main agent Clerk {
    model M
    role "a clerk"
    description "Answer."

    main func(input) {
        use one of {
            none: empty selected
            whole: input
        } as facts
        generate({ input: "Well?" })
    }
}
"""
PRELUDE = """\
import json, os, socket, sys
given = json.load(open(sys.argv[2], encoding="utf-8"))

def say(value):
    print(json.dumps(value))

def ask(text, model="test-model"):
    host, path = os.environ["OPENAI_BASE_URL"].removeprefix("http://").split("/", 1)
    body = json.dumps({"model": model, "messages": [{"role": "user", "content": text}]})
    with socket.create_connection(host.split(":")) as line:
        head = f"POST /{path}/chat/completions HTTP/1.0\\r\\ncontent-length: {len(body)}\\r\\n\\r\\n"
        line.sendall((head + body).encode())
        return json.loads(line.makefile().read().partition("\\n\\n")[2])
"""
SCRIPT = (sys.executable, "-S", "run.py", "{agent}", "{input_file}")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    write_tree(tmp_path / "project", {"agent.as": AGENT})
    monkeypatch.chdir(tmp_path / "project")


def outcomes(script, *inputs, runner=SCRIPT, picks=(), agent="agent.as", options=Options(), **settings):  # noqa: B008
    async def main():
        snapshot = load_agent(agent)
        async with open_session(snapshot, Settings(runner=runner, **settings), options) as session:
            selection = choose(snapshot.sites, dict(picks))
            return [
                await session.evaluator.run(Variant(selection), Case("case", given))
                for given in inputs or [{}]
            ]

    Path("run.py").write_text(PRELUDE + script)
    return asyncio.run(main())


def test_a_whole_runtime_sends_the_interpreters_requests_and_so_reuses_its_replies(server):
    def evaluate():
        flags = (
            "--fixtures",
            "cases.jsonl",
            "--select",
            "evidence=lines",
            "--select",
            "style=none",
            "--json",
        )
        result = CliRunner().invoke(app, ["eval", "fixtures/research.as", *flags], catch_exceptions=False)
        return json.loads(result.stdout)

    shutil.copytree(Path(__file__).parents[3] / "fixtures", "fixtures")
    for path in Path("fixtures").rglob("*.as"):  # an address in the source, which no variable overrides
        path.write_text(path.read_text().replace("localhost:11434", f"127.0.0.1:{server.port}"))
    server.answer = lambda request: {"fact": "1847", "answer": "1847"}
    case = {"input": {"subject": "Gannet Rock", "question": "Quand — 🕯?"}, "expected": {"answer": "1847"}}
    write_tree(Path(), {"cases.jsonl": json.dumps(case)})
    interpreted = evaluate()
    runner = [sys.executable, "-m", "ctxopt", "run", "{agent}", "--input", "{input}"]
    write_tree(Path(), {"ctxopt.yaml": json.dumps({"runner": runner})})
    external = evaluate()
    assert (external["score"], external["tokens"]) == (1, interpreted["tokens"])
    assert (external["calls"]["sent"], external["calls"]["cached"], len(server.requests)) == (0, 2, 2)


def test_the_copy_has_the_selection_and_its_model_has_no_key(server):
    script = 'ask("hi", "other:7b"); say([open(sys.argv[1]).read(), os.environ["OPENAI_API_KEY"]])'
    options = Options(models={"M": f"openai://127.0.0.1:{server.port}/v1/other:7b"})
    [outcome] = outcomes(script, picks={"facts": "whole"}, options=options)
    moved = AGENT.replace(" selected", "").replace("whole: input", "whole: input selected")
    assert outcome.result[0] == moved.replace("//test-model", "///other%3A7b")
    assert outcome.result[1] != KEY and server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert (outcome.metered, [call.model for call in outcome.calls]) == (True, [options.models["M"]])


def test_writes_reach_neither_the_workspace_nor_the_next_case(tmp_path):
    files = {"project/log.txt": "real", "outside.txt": "real", "project/.git/HEAD": "", "lib/notes.jsonl": ""}
    imports = f'import file F from "{tmp_path}/outside.txt"\nimport memory N from "file://./notes.jsonl"\n'
    write_tree(tmp_path, files | {"lib/agent.as": imports + AGENT})
    Path("inner").symlink_to(Path("log.txt").absolute())
    Path("outer").symlink_to(tmp_path / "outside.txt")
    script = """
paths = ["inner", "log.txt", "outer", "../lib/notes.jsonl", "../outside.txt"]
say([[open(path).read() for path in paths], os.path.exists(".git"), open(sys.argv[1]).readline()])
for path in paths:
    open(path, "a").write("changed")
"""
    Path("run.py").write_text(PRELUDE + script)
    before = read_tree(tmp_path)
    results = [outcome.result for outcome in outcomes(script, {}, {}, agent="../lib/agent.as")]
    seen = [["real", "real", "real", "", "real"], False, 'import file F from "../outside.txt"\n']
    assert (results, read_tree(tmp_path)) == ([seen, seen], before)


def test_an_input_stays_text():
    given = {"text": "$(touch x); '{agent}' \"{input_file}\" \n \0 é"}
    [outcome] = outcomes("say([given, json.loads(sys.argv[3][5:])])", given, runner=(*SCRIPT, "--in={input}"))
    assert outcome.result == [given, given]


def test_calls_that_pass_the_gateway_by_make_the_cost_unknown(server):
    call = {"kind": "generate", "data": {"attempts": 1}}
    loop = {"kind": "parallel_for", "data": {"iterations": [{"index": 0, "trace": [call]}]}}
    nested = [call, {"kind": "agent", "data": {"trace": [loop]}}]
    script = '[ask("hi") for _ in range(given["calls"])]; say(given["prints"])'
    runs = [(0, 7), (1, 7), *((n, {"value": 7, "trace": t}) for n, t in [(0, []), (1, nested), (2, nested)])]
    found = outcomes(script, *({"calls": calls, "prints": prints} for calls, prints in runs))
    assert [(o.result, o.metered) for o in found] == [(7, seen) for seen in (False, True, True, False, True)]


def test_a_providers_failure_is_an_error_whatever_the_command_makes_of_it(server):
    server.answer = lambda request: Fault(500)
    for outcome in outcomes('ask("hi"); say("fine"); sys.exit(given["code"])', {"code": 0}, {"code": 1}):
        assert (outcome.score, outcome.failure) == (None, None) and "500" in outcome.error
    with pytest.raises(CapReached):
        outcomes('ask("hi"); say("fine")', options=Options(max_calls=0))


def test_a_crash_scores_zero_and_says_why_without_secrets(monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", "tok-4f9a1c")
    Path("agent.as").write_text(f'import tool Env from "env://process" // reads "CRM_TOKEN"\n{AGENT}')
    [outcome] = outcomes('sys.exit(os.path.abspath("gone.txt") + " " + os.environ["CRM_TOKEN"])')
    said = f"The runner exited with status 1.\n  {Path('gone.txt').absolute()} [env:CRM_TOKEN]"
    assert (outcome.score, outcome.failure) == (0, said)


def test_a_hang_fails_its_case_and_leaves_no_process(tmp_path):
    script = 'import time; os.fork() or open(given["file"], "w").write(str(os.getpid())); time.sleep(99)'
    [outcome] = outcomes(script, {"file": str(tmp_path / "pid")}, timeout=2)
    assert "time limit of 2 s" in outcome.failure

    def ended():
        try:
            return psutil.Process(int((tmp_path / "pid").read_text())).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(ended, 20)


def test_stray_output_stops_the_command_unless_the_runner_has_worked():
    script = 'given and print("Loading..."); say(1)'
    with pytest.raises(InputError, match=r"one JSON document, but it printed 'Loading"):
        outcomes(script, {"noisy": True})
    assert [outcome.error is None for outcome in outcomes(script, {}, {"noisy": True})] == [True, False]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"runner": ("agentscript", "{agent}", "{inptu}")}, "must pass each case's input"),
        ({"runner": ("sh", "-c", "run '{input}'")}, "a word of its own"),
        ({"runner": (*SCRIPT, "|", "jq")}, "not run by a shell"),
        ({"runner": ("./missing", "{input}")}, "cannot start './missing'"),
        ({"tools": (StandIn("Crm", 1),)}, "`tools:` cannot stand in"),
    ],
)
def test_a_runner_that_cannot_work_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        outcomes("say(1)", **settings)


def test_a_program_in_a_virtual_environment_is_found_though_not_copied():
    write_tree(Path(), {".venv/pyvenv.cfg": ""})
    os.symlink(os.path.realpath(sys.executable), ".venv/python")  # noqa: PTH211
    [outcome] = outcomes('say(os.path.exists(".venv"))', runner=(".venv/python", *SCRIPT[1:]))
    assert outcome.result is False


def test_a_large_workspace_is_refused_but_packages_do_not_count(monkeypatch):
    monkeypatch.setattr(workspace, "MAX_FILES", 3)
    write_tree(Path(), {f"node_modules/{number}.js": "" for number in range(5)})
    assert outcomes('say(len(os.listdir("node_modules")))')[0].result == 5
    Path("one more").touch()
    with pytest.raises(InputError, match="Run from a smaller folder"):
        outcomes("say(1)")
