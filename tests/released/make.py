"""Makes a release's data with the ctxopt that Python imports. See README.md."""

import csv
import json
import os
import shlex
import shutil
import sqlite3
import sys
import tempfile
from contextlib import chdir, closing
from pathlib import Path

from ctxopt.bandit import Arm, Bandit
from released import describing, opening, project
from support.model_server import Fault, ModelServer
from support.shop import ctxopt

MODELS = {
    "openai": "openai://gpt-4o-mini",
    "anthropic": "anthropic://claude-haiku-4-5",
    "ollama": "ollama://released.invalid:11434/qwen3",
}
SEARCH = "search shop.as --fixtures orders.jsonl --diff"
PLAYBOOK = "advised.as --fixtures painted.jsonl --playbook playbook.txt --diff"
LEARN = f"playbook learn {PLAYBOOK} --embedder openai://text-embedding-3-small"
FEW = "shop.as --fixtures few.jsonl"
FINISHED = {
    **{
        f"{agent} {name}": f"eval {agent}.as --fixtures {cases} --model {uri}"
        for agent, cases in (("plain", "two.jsonl"), ("contract", "one.jsonl"))
        for name, uri in MODELS.items()
    },
    "repeats": "eval twice.as --fixtures one.jsonl --repeats 2",
    "refusal": "eval plain.as --fixtures refused.jsonl",
    "rubric": "eval plain.as --fixtures judged.jsonl",
    "pairwise": "eval shop.as --fixtures unlabelled.jsonl --select evidence=record",
    "tools": "eval tools.as --fixtures one.jsonl",
    "gateway": "eval client.py:answer --fixtures one.jsonl",
    "translated": "eval client.py:answer --fixtures one.jsonl --model claude-haiku-4-5=openai://gpt-4.1",
    "settings": "eval stand_ins.as --fixtures settings",
    "runner": "eval plain.as --fixtures runner",
    "replaced": "eval plain.as --fixtures one.jsonl --model openai://gpt-4o",
    "search": SEARCH,
    "capped search": f"{SEARCH} --model openai://gpt-4.1-mini --max-calls 16",
    "eval": f"eval {FEW} --select evidence=record",
    "gates": f"eval {FEW} --min-score 0 --against HEAD --compare openai://gpt-4.1",
    "explain": f"explain {FEW}",
    "playbook": LEARN,
    "prune": f"playbook prune {PLAYBOOK} --select advice=learned",
}
# Each of these is only held to its keys and types.
DOCUMENTS = {
    "sites": "sites shop.as --json",
    "search estimate": f"{SEARCH} --estimate --json",
    "eval estimate": f"eval {FEW} --estimate --json",
    "explain estimate": f"explain {FEW} --estimate --json",
    "playbook estimate": f"{LEARN} --estimate --json",
    "prune estimate": f"playbook prune {PLAYBOOK} --estimate --json",
    "events": f"explain {FEW} --events out.jsonl",
    "trace": """run plain.as --input '{"question": "Do you deliver?"}' --trace-file out.json""",
    "cache info": "cache info --json",
    "cache prune": "cache prune --all --dry-run --json",
    "bandit select": "bandit select bandit.db --seed 0",
    "bandit observe": "bandit observe bandit.db --log turns.jsonl --json",
    "bandit status": "bandit status bandit.db --json",
    "bandit status of a kind": "bandit status bandit.db --kind coding --json",
}
REPORTED = ("search", "eval", "gates")
SHAPED = (*REPORTED, "refusal", "explain", "playbook", "prune")  # the other evals print the same keys


def buy(command, code=0):
    command += " --concurrency 1 --json"
    sys.argv = ["ctxopt", *shlex.split(command)]  # a record quotes it
    return {"command": command, "code": code, "result": describing.result(opening.run(command, code=code))}


def fill_store(server):
    buy(FINISHED["replaced"])
    replaced = buy(FINISHED["replaced"] + " --fresh")
    commands = {name: buy(command) | {"replays": True} for name, command in FINISHED.items()}
    assert commands["replaced"]["result"] == replaced["result"]
    assert commands["search"]["result"]["verdict"] == commands["playbook"]["result"]["verdict"] == "better"
    assert commands["capped search"]["result"]["stopped"] == "max-calls"
    commands["blank"] = buy("eval blank.as --fixtures one.jsonl")
    commands["capped eval"] = buy(f"eval {FEW} --model openai://gpt-4.1-nano --max-calls 1", code=3)

    before, known = len(server.requests), opening.runs()
    server.answer = lambda r: project.model(r) if len(server.requests) <= before + 10 else Fault(401)
    stopped = buy(f"{SEARCH} --model anthropic://claude-haiku-4-5 --max-calls 30", code=3)
    [run] = opening.runs().keys() - known
    commands["interrupted search"] = stopped | {"result": {"run": run}}
    del server.requests[before + 10 :]
    for name, model in (("capped search", "gpt-4.1-mini"), ("interrupted search", "claude-haiku-4-5")):
        asked = [r for r in server.requests if r.model == model and "Name the colour" in r.user]
        commands[name]["answered"] = list(map(opening.body_hash, asked))
    return commands


def teach_bandit():
    wanted = {"coding": "file:API.md", "chat": "memory:name"}
    with Bandit(
        "bandit.db", [Arm(**arm) for arm in project.ARMS], 600, seed=0, min_pulls=3, explore=0.2
    ) as b:
        for kind in [*wanted] * 20:
            turn = b.select(kind)
            b.observe(turn, {wanted[kind]}, float(wanted[kind] in turn.arms))
        b.observe_log("turns.jsonl")
        waiting = b.select("coding")
    ctxopt("bandit", "apply", "bandit.db", "-o", "policy.yaml")
    return {"observed": turn.id, "waiting": waiting.id}


def dump(name):
    with closing(sqlite3.connect(name)) as database:
        pragmas = [
            f"PRAGMA {pragma} = {database.execute(f'PRAGMA {pragma}').fetchone()[0]};"
            for pragma in ("user_version", "application_id", "journal_mode")
        ]
        text = "\n".join([*database.iterdump(), *pragmas]) + "\n"
    return text.replace(str(Path.cwd()), "/project")


def save(release, name, value):
    (release / f"{name}.json").write_text(json.dumps(value, indent=1) + "\n")


def leave_behind(release, server):
    """What a user of the release has on disk."""
    opening.write_files(project.FILES)
    save(release, "commands", fill_store(server))
    turns = teach_bandit()
    ctxopt("select", "ruled.as", "advice=learned")
    ctxopt("flatten", "ruled.as", "-o", "dist")
    paths = [*map(Path, project.FILES), Path("policy.yaml"), *sorted(Path("dist").iterdir())]
    save(release, "files", {path.as_posix(): path.read_bytes().decode() for path in paths})
    for name, path in opening.DATABASES.items():
        (release / name).write_text(dump(path), encoding="utf-8")
    save(release, "cache", opening.run("cache info --json"))
    status = opening.run("bandit status bandit.db --json")
    choices = [
        opening.run("bandit select bandit.db --seed 0 --kind", k) for k in ("coding", "chat", "new") * 4
    ]
    save(release, "bandit", turns | {"status": status, "choices": choices})


def describe(release, server):
    """What it prints and returns, given that."""
    old = opening.Old(release, server)
    reports = {f"report of {n}": f"report {old.result(n)['run']} --format json" for n in REPORTED}
    documents = {}
    for name, command in (DOCUMENTS | reports).items():
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            opening.unpack(release)
            documents[name] = {"command": command, "shape": describing.shape(opening.run(command))}
    save(release, "documents", documents)
    opening.unpack(release)
    save(release, "tables", {n: list(csv.DictReader(old.report(n, "csv").splitlines())) for n in REPORTED})
    save(release, "shapes", {name: describing.shape(old.run(name)) for name in SHAPED})
    save(release, "flags", describing.command_line())
    save(release, "signatures", describing.signatures())
    save(release, "returned", describing.shape(describing.returned()))


def main(name):
    release = opening.HERE / name
    if release.exists():
        sys.exit(f"{name} exists, and a release's data is never made again.")
    release.mkdir()
    try:
        with ModelServer(project.model) as server:
            os.environ.update(opening.environment(server))
            for step in (leave_behind, describe):
                with tempfile.TemporaryDirectory() as folder, chdir(folder):
                    step(release, server)
    except BaseException:
        shutil.rmtree(release)
        raise


if __name__ == "__main__":
    main(*sys.argv[1:])
