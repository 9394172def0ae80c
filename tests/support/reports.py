"""Runs to report on: real ones in the shop, and copies of them made awkward or large."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

from ctxopt.report import records
from ctxopt.store.store import Store
from support.shop import TUNED, case, ctxopt

# Markup of every format that a report is written in. No address in it leaves the page's own folder.
MARKUP = (
    "=1+1 </pre></details><script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\"> "
    "\\| ``` ` [link](x) ![image](x) **bold** @someone closes #12 &amp; ]]> {{ 7 * 7 }} [red]x[/red]"
    "\n# heading\r\x1b[2J\x00\u202e\uffff\ud800 " + "w" * 200
)
EVAL = ("eval", "agent.as", "--fixtures", "evals")


def git(*words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *words], check=True, capture_output=True)


def commit(files):
    """Make these the files of a new commit in the working directory."""
    for name, text in files.items():
        Path(name).write_text(text)
    git("init", "--initial-branch=main")
    git("add", ".")
    git("commit", "--allow-empty", "--message=Change the agent")


def write_cases(cases):
    Path("evals/cases.jsonl").write_text("".join(json.dumps(one) + "\n" for one in cases))


def latest():
    with Store(Path(".ctxopt").absolute()) as store:
        return records.load(store)


def regress_with_markup(server):
    """An eval that loses against HEAD, with markup in its ids, tags, prompts, answers, source and notes."""
    cases = [case(n) | {"id": f"{MARKUP}{n}", "tags": [MARKUP]} for n in range(8)]
    for one in cases:
        one["input"]["question"] += MARKUP
    write_cases(cases)
    clerk = server.answer
    server.answer = lambda request: clerk(request) if "[evidence]" in request.user else {"colour": MARKUP}
    commit({"agent.as": TUNED})
    worse = TUNED.replace(" selected\n", "\n", 1).replace("// the cheapest", "// ``` <b>x</b>\n// ```")
    Path("agent.as").write_text(worse)
    screen = ctxopt(*EVAL, "--against", "HEAD", "--junit", "junit.xml", code=1).output
    found = latest()
    return replace(found, about=replace(found.about, notes=(MARKUP,), command=MARKUP)), screen


def enlarged(found, size):
    """An eval with --against, its first case copied many times with a long prompt and a tag of its own."""
    first = found.about.cases[0]

    def copies(evaluation, scores):
        model = evaluation.outcomes[0]
        calls = (replace(model.calls[0], user="<&>\n" * 500 + model.calls[0].user),)
        outcomes = (
            replace(model, case=f"{n} {first.id}", score=scores[n % 3], calls=calls) for n in range(size)
        )
        return replace(evaluation, outcomes=tuple(outcomes))

    cases = tuple(replace(first, id=f"{n} {first.id}", tags=(f"tag-{n}",)) for n in range(size))
    return replace(
        found,
        about=replace(found.about, cases=cases),
        evaluation=copies(found.evaluation, (0, 1, 0)),
        against=replace(found.against, evaluation=copies(found.against.evaluation, (1, 0, 0))),
    )
