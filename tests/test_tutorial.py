"""Follows the guide for AgentScript: saves each file that it lists, and runs each command."""

import re
import shlex
from pathlib import Path

import pytest

from support.shop import ctxopt

PAGE = (Path(__file__).parents[1] / "docs/guides/agentscript.md").read_text(encoding="utf-8")
EMBEDDED = "local://HuggingFaceTB/SmolLM2-135M-Instruct"
# A block is a file if the line above it ends in the file's name and a colon.
BLOCKS = re.compile(r"(?:`([\w/]+\.\w+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)
SAME_ON_ANY_MODEL = ("init", "propose")


def follow(model, monkeypatch):
    """What each command printed, by its name."""
    printed = {}
    monkeypatch.delenv("COLUMNS")
    for name, language, text in BLOCKS.findall(PAGE):
        if name:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)
        for step in text.split("$ ctxopt ")[1:] if language == "console" else ():
            command, *shown = step.splitlines()
            words = shlex.split(command.replace(EMBEDDED, model))
            output = ctxopt(*words).output
            printed[words[0]] = printed.get(words[0], "") + output
            if words[0] in SAME_ON_ANY_MODEL:
                assert [line for line in shown if line != "..." and line not in output.splitlines()] == []
    return printed


def check_the_story(printed):
    assert list(printed) == ["init", "propose", "search", "explain", "report", "flatten"]
    assert "-            max_120: found max 120 selected" in printed["search"]
    assert "max_120: found max 120\n" in Path("finder.as").read_text()
    assert "compress" in printed["explain"]
    assert "the model now sees" in printed["report"]
    assert "as articles" in Path("dist/finder.as").read_text()
    assert "one of" not in Path("dist/finder.as").read_text()


def test_the_tutorial_on_a_scripted_model(tmp_path, monkeypatch, server):
    monkeypatch.chdir(tmp_path)
    server.answer = lambda request: {"path": [*re.findall(r"help/\w+\.txt", request.user), "unknown"][0]}
    check_the_story(follow("openai://scripted", monkeypatch))


@pytest.mark.real_model
def test_the_tutorial_on_the_embedded_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check_the_story(follow(EMBEDDED, monkeypatch))
