"""A small project, and a scripted model that answers well only when it is shown the record."""

import json
import re
import shlex
from pathlib import Path
from unittest.mock import patch

from typer.testing import CliRunner

from ctxopt.cli.main import app

AGENT = """\
import llm Model from "openai://gpt-4o-mini"

main agent Shop {
    model Model
    role "a clerk"
    description "Say what an order's colour is."

    main func(input {
        question: string
        record: string
        note: string
    }) {
        use one of {
            none: empty selected // the cheapest
            note: input.note
            record: input.record max 2k
        } as evidence

        use one of {
            plain: input.question selected
            short: input.question max 200
        } as question

        generate({ input: "Answer.", max_output: 20 }) -> { colour }
    }
}
"""
COLOURS = ["red", "green", "blue", "black"]
EVIDENCE = "agent.as#Shop.main[evidence]"
TUNED = AGENT.replace("empty selected", "empty").replace("max 2k", "max 2k selected")


def case(number):
    colour = COLOURS[number % len(COLOURS)]
    given = {
        "question": f"What colour is order {number}?",
        "record": f"order {number} is {colour}",
        "note": "We are closed on Sundays.",
    }
    return {"id": f"order-{number}", "input": given, "expected": {"colour": colour}}


def clerk(request):
    seen = re.search(r"order \d+ is (\w+)", request.user)
    return {"colour": seen[1] if seen else "red"}


def open_shop(folder: Path, cases=60, agent=AGENT):
    (folder / "evals").mkdir(parents=True, exist_ok=True)
    (folder / "agent.as").write_text(agent)
    (folder / "evals" / "cases.jsonl").write_text("".join(json.dumps(case(n)) + "\n" for n in range(cases)))
    return folder


def ctxopt(*words, code=0, stdin=None):
    """Run a command in this process, and check its exit code."""
    words = list(map(str, words))
    with patch("sys.argv", ["ctxopt", *words]):
        result = CliRunner().invoke(app, words, input=stdin, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def ctxopt_json(*words, code=0):
    return json.loads(ctxopt(*words, "--json", code=code).stdout)


def pasted(command, *more, code=0):
    """Run a command that ctxopt printed, as a shell would read it."""
    first, *words = shlex.split(command.replace("\\\n", ""), comments=True)
    assert first == "ctxopt"
    return ctxopt(*words, *more, code=code)
