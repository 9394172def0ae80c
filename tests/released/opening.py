"""Unpacks a release's data, and runs commands on it."""

import hashlib
import json
import os
import re
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.model_server import KEY, ModelServer
from support.shop import ctxopt

# A reply's key holds its server's address, which must be the same in every run. This one does not exist:
# the scripted server is its proxy.
ADDRESS = "http://released.invalid"
STORE = ".ctxopt/store.db"
DATABASES = {"store.sql": STORE, "bandit.sql": "bandit.db"}
HERE = Path(__file__).resolve().parent
RELEASES = sorted(path.parent for path in HERE.glob("*/commands.json"))
each_release = pytest.mark.parametrize("old", [release.name for release in RELEASES], indirect=True)


def environment(server):
    proxies = {"http_proxy": server.url, "https_proxy": server.url, "no_proxy": "127.0.0.1,localhost"}
    return {
        **proxies,
        **{name.upper(): value for name, value in proxies.items()},
        "OPENAI_BASE_URL": f"{ADDRESS}/v1",
        "ANTHROPIC_BASE_URL": f"{ADDRESS}/v1",
        "OLLAMA_BASE_URL": ADDRESS,
        "OLLAMA_HOST": ADDRESS,
        "OPENAI_API_KEY": KEY,
        "ANTHROPIC_API_KEY": KEY,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",  # for `python`
    }


def clerk(request):
    seen = re.search(r" is (red|green|blue)\.", request.user)
    return {"colour": seen[1] if seen else "unknown"}


def each(name, wanted=lambda entry: True):
    """Parametrizes a test: `name` is each entry of that file, and `old` is the release that it is from."""
    pairs = [(r.name, key) for r in RELEASES for key, entry in read(r, name).items() if wanted(entry)]
    return pytest.mark.parametrize(("old", "name"), pairs, indirect=["old"])


def read(release, name):
    return json.loads((release / f"{name}.json").read_text(encoding="utf-8"))


def write_files(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())


def unpack(release):
    """Into the working directory."""
    write_files(read(release, "files"))
    for dump, name in DATABASES.items():
        Path(name).parent.mkdir(exist_ok=True)
        with closing(sqlite3.connect(name)) as database:
            database.execute("PRAGMA synchronous = OFF")
            database.executescript((release / dump).read_text(encoding="utf-8"))


def run(command, *more, code=0):
    """The JSON that a command prints, or that it writes to `out.json` or `out.jsonl`."""
    words = [*shlex.split(command), *more]
    if "--against" in words:
        _commit()
    printed = ctxopt(*words, code=code).stdout
    if "out.jsonl" in words:
        return [json.loads(line) for line in Path("out.jsonl").read_bytes().splitlines()]
    return json.loads(Path("out.json").read_bytes() if "out.json" in words else printed or "null")


def runs():
    return {found["id"]: found for found in run("cache info --json")["runs"]}


def query(sql, *values):
    with closing(sqlite3.connect(STORE)) as database:
        return database.execute(sql, values).fetchall()


def body_hash(request):
    return hashlib.sha256(request.raw).hexdigest()[:12]


def _commit():
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@released.invalid"]
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    for words in (["init"], ["add", "*.as"], ["commit", "--allow-empty", "-m", "Start"]):
        subprocess.run([*git, *words], check=True, capture_output=True, env=env)


@dataclass
class Old:
    """The working directory, as a release left it."""

    release: Path
    server: ModelServer

    def read(self, name):
        return read(self.release, name)

    def run(self, name, *more, code=None):
        """A command of commands.json again. A flag in `more` wins over the command's own."""
        entry = self.read("commands")[name]
        return run(entry["command"], *more, code=entry["code"] if code is None else code)

    def result(self, name):
        """The part of what that command printed then which must not change."""
        return self.read("commands")[name]["result"]

    def report(self, name, kind="md"):
        return ctxopt("report", self.result(name)["run"], "--format", kind).stdout
