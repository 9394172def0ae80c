import signal
import subprocess
import sys

import pytest

from ctxopt.cli.main import app
from support.shop import ctxopt

HEAVY = {"numpy", "pandas", "optuna", "scipy", "httpx2", "aiohttp", "libcst", "mcp", "jinja2", "matplotlib"}


@pytest.mark.parametrize("words", [["--help"], ["check"], ["flatten", "agent.as"]])
def test_quick_commands_load_no_heavy_library(shop, words):
    command = [sys.executable, "-X", "importtime", "-m", "ctxopt", *words]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in loaded
    assert not loaded & HEAVY


def test_every_command_has_help():
    names = [command.name or command.callback.__name__ for command in app.registered_commands]
    assert len(names) >= 7
    for name in names:
        assert ctxopt(name, "--help").stdout.startswith("Usage: ")


def test_a_sources_control_characters_do_not_reach_the_terminal(shop):
    (shop / "agent.as").write_text("main \x1b]0;title\x07 {")
    assert "\\u001b]0;title\\u0007" in ctxopt("check", code=1).stdout


@pytest.mark.parametrize("library", ["typer", "optuna", "numpy"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_while_a_library_loads_prints_no_traceback(library, number):
    script = f"""
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # a test run in the background ignores it
def interrupt(event, given):
    if event == "import" and given[0].startswith("{library}."):
        signal.raise_signal({number:d})
sys.addaudithook(interrupt)
from ctxopt.__main__ import main
sys.argv = ["ctxopt", "search", "agent.as", "--fixtures", "evals"]
main()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr.partition(".")[0]) == (130, "Interrupted")
