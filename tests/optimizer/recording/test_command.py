"""`ctxopt record` as a process, around real programs."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from support.model_server import KEY
from support.recording import ASK
from support.sdk_agents import use_the_tool
from support.shop import ctxopt, ctxopt_json

NODE_AGENT = Path(__file__).parents[2] / "support" / "node_agent"
PYTHON_AGENT = """
import json, openai

client = openai.OpenAI()
tools = [
    {"type": "function", "function": {"name": name, "description": f"The {name} for a city."}}
    for name in ("weather", "poem")
]
messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "hello"}]
while True:
    reply = client.chat.completions.create(model="gpt-4.1-mini", messages=messages, tools=tools, max_tokens=9)
    message = reply.choices[0].message
    if not message.tool_calls:
        break
    [call] = message.tool_calls
    city = json.loads(call.function.arguments)["city"]
    messages += [message, {"role": "tool", "tool_call_id": call.id, "content": f"sunny in {city}"}]
print(message.content, end="")
"""
BARE_CLIENT = f"""
import os, urllib.request

def ask():
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    urllib.request.urlopen(url, {json.dumps(ASK).encode()}).read()
"""


@contextmanager
def recorder(*command, options=()):
    """In a process group of its own, as a shell would start it."""
    words = [sys.executable, "-m", "ctxopt", "record", "-o", "log.jsonl", *options, "--", *command]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(words, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def node_agent():
    if not shutil.which("node"):
        pytest.skip("Node is not on PATH")
    if not (NODE_AGENT / "node_modules" / "openai").is_dir():
        pytest.skip("the openai package for Node is missing: `make test` installs it, given npm")
    return ["node", NODE_AGENT / "agent.js"]


@pytest.mark.parametrize("language", ["Python", "Node"])
def test_a_program_on_the_official_client_is_recorded_and_profiled(server, language):
    server.answer = use_the_tool
    with recorder(*(node_agent() if language == "Node" else [sys.executable, "-c", PYTHON_AGENT])) as process:
        assert process.communicate(timeout=120) == (
            b"Go out.",
            b"Recorded 2 calls. Next:\n  ctxopt profile log.jsonl\n",
        )
    assert [request.body.get("stream", False) for request in server.requests] == [language == "Node"] * 2
    assert KEY not in Path("log.jsonl").read_text()
    profile = ctxopt_json("profile", "log.jsonl")
    assert (profile["recorded_calls"], profile["groups"], profile["tokens"]) == (2, 1, server.prompt_tokens)
    assert profile["usd"] > 0
    assert {"weather", "poem"} <= {part["label"] for part in profile["parts"] if part["kind"] == "tool"}


@pytest.mark.real_model
def test_a_program_is_recorded_on_the_embedded_model_with_no_key():
    options = ["--model", "local://HuggingFaceTB/SmolLM2-135M-Instruct"]
    with recorder(sys.executable, "-c", PYTHON_AGENT, options=options) as process:
        said, _ = process.communicate(timeout=900)
    line = json.loads(Path("log.jsonl").read_text())
    assert said and said.decode() == line["response"]["choices"][0]["message"]["content"]
    assert (f"{line['provider']}://{line['model']}", line["request"]["model"]) == (options[1], "gpt-4.1-mini")
    assert ctxopt_json("profile", "log.jsonl")["tokens"] == line["response"]["usage"]["prompt_tokens"]


def test_input_output_arguments_and_the_exit_code_pass_and_silence_is_explained():
    with recorder("sh", "-c", 'cat; printf "%s|" "$@" >&2; exit 7', "sh", "--help", "-o", "a b") as process:
        said, told = process.communicate(b"\xff\0 in", timeout=60)
    assert (said, process.returncode) == (b"\xff\0 in", 7)
    assert told.startswith(b"--help|-o|a b|No model call was seen.")
    assert b"OPENAI_BASE_URL" in told


@pytest.mark.parametrize(
    ("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)], ids=["Ctrl-C", "kill"]
)
def test_a_signal_reaches_the_program_once_and_it_can_still_make_a_call(server, send, number):
    program = f"""{BARE_CLIENT}
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [{number}])
print(flush=True)
signal.sigwait([{number}])
print("twice" if signal.sigtimedwait([{number}], 0.5) else "once", flush=True)
ask()
signal.signal({number}, signal.SIG_DFL)
signal.pthread_sigmask(signal.SIG_UNBLOCK, [{number}])
signal.raise_signal({number})
"""
    with recorder(sys.executable, "-c", program) as process:
        process.stdout.readline()
        send(process.pid, number)
        said, told = process.communicate(timeout=60)
    assert (said, process.returncode) == (b"once\n", -number)
    assert told.startswith(b"Recorded 1 call.")


def test_a_kill_loses_only_the_call_in_flight_and_ends_the_program(server):
    in_flight, killed = threading.Event(), threading.Event()

    def answer(request):
        if len(server.requests) == 3:
            in_flight.set()
            killed.wait(60)
        return "ok"

    server.answer = answer
    program = f"{BARE_CLIENT}\nask()\nask()\ntry: ask()\nfinally: __import__('time').sleep(120)"
    with recorder(sys.executable, "-c", program) as process:
        assert in_flight.wait(60)
        process.kill()
        killed.set()
        process.communicate(timeout=60)  # the pipes close only once the program has ended too
    assert [json.loads(line)["request"] for line in Path("log.jsonl").read_text().splitlines()] == [ASK] * 2


@pytest.mark.parametrize(
    ("command", "code", "advice"),
    [("no-such-program", 127, "PATH"), ("python agent.py", 127, "sh -c"), ("agent.py", 126, "interpreter")],
)
def test_a_command_that_cannot_run_ends_as_in_a_shell_and_leaves_no_log(command, code, advice):
    Path("agent.py").touch()
    assert advice in ctxopt("record", "--", command, code=code).stderr
    assert not Path(".ctxopt").exists()
