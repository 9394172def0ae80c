"""A project of two agents and several functions, with labels that repeat and labels with spaces."""

import json
import re
from pathlib import Path

AGENT = """\
import llm Model from "openai://gpt-4o-mini"
import agent Editor from "./a_folder_with_a_long_name/editor.as"
import file Style from "./style.txt"

main agent Reporter {
    model Model
    role "a reporter"
    description "Answer from the sources."

    main func(input {
        question: string
        sources: list[string]
        archive: string
    }) {
        first = write(input.question, input.sources, input.archive)
        Editor({ question: input.question, draft: first.text })
    }

    func write(asked, sources, archive) {
        use asked
        use sources as "source material"
        use archive max 300 as draft
        use Style as "house style"
        generate({ input: "Write a draft." }) -> { text }
    }
}
"""
EDITOR = """\
import llm Model from "openai://gpt-4o-mini"
import file Style from "../style.txt"

agent Editor {
    model Model
    role "an editor"
    description "Give the final answer."

    main func(input) {
        use input.question as question
        use input.draft max 200 as draft
        use Style as "house style"
        generate({ input: "Give the year." }) -> { year }
    }
}
"""
SUITE = ("newsroom/reporter.as", "--fixtures", "evals_of_the_newsroom")


def case(number):
    year = str(1700 + number)
    sources = [
        f"Tower {number} was lit in {year}.",
        *(f"Source {n}: " + "fog and gulls. " * 9 for n in range(11)),
    ]
    given = {"question": f"When was tower {number} lit?", "sources": sources, "archive": "Old news. " * 90}
    return {"id": f"the-lighting-of-tower-{number}", "input": given, "expected": {"year": year}}


def writer(request):
    """The draft has the year at its end, where the editor's budget cuts it."""
    year = [*re.findall(r"lit in (\d+)", request.user), "unknown"][0]
    if "Write a draft" in request.user:
        return {"text": "The keepers had a hard life. " * 12 + f"It was lit in {year}."}
    return {"year": year}


def open_newsroom(server, cases=24):
    files = {
        SUITE[0]: AGENT,
        "newsroom/a_folder_with_a_long_name/editor.as": EDITOR,
        "newsroom/style.txt": "Use short sentences, and plain words.\n" * 14,
        f"{SUITE[2]}/cases.jsonl": "".join(json.dumps(case(n)) + "\n" for n in range(cases)),
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    server.answer = writer
