"""Follows the guide for logs, in a copy of its example."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
COMMANDS = re.findall(
    r"^\$ (ctxopt .*)", (ROOT / "docs/guides/logs.md").read_text(encoding="utf-8"), re.MULTILINE
)
EMBEDDED = "local://HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(autouse=True)
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/desk", tmp_path / "desk"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def follow(old, new):
    """What each command printed, by its name."""
    printed = {}
    for command in COMMANDS:
        words = shlex.split(command.replace(old, new))
        done = subprocess.run([sys.executable, "-m", *words], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        printed[words[1]] = done.stdout
    assert list(printed) == ["record", "profile", "trim", "report"]
    assert "About the shop" in printed["profile"] and "piece by piece" in Path("trim.html").read_text()
    return printed


def test_the_guide_on_a_scripted_model(server):
    def answer(request):
        return {"order": re.search(r"\d{4}", request.user)[0] if "Copy the" in request.system else ""}

    server.answer = answer
    printed = follow(EMBEDDED, "openai://scripted")
    assert printed["record"] == "100 of 100 numbers are right.\n" and printed["trim"].startswith("cheaper")
    prompt = Path("prompt.md").read_text()
    assert "Copy the order number" in prompt and "Never repeat" in prompt and "canal" not in prompt


@pytest.mark.real_model
def test_the_guide_on_the_embedded_model_with_fewer_calls():
    program = Path("agent.py")
    program.write_text(program.read_text().replace("for item in ITEMS:", "for item in ITEMS[:2]:"))
    printed = follow("--max-calls 400", "--max-calls 30")
    assert int(printed["record"].split()[0]) >= 10
    assert re.search(r"Calls: ([12]\d|30) sent", printed["trim"])
