import tempfile
from pathlib import Path

import pytest

from ctxopt.agents.loading import load_agent
from ctxopt.core.errors import InputError
from ctxopt.models.environment import Providers
from ctxopt.runners.cluster import bundle
from ctxopt.runners.workspace import mirror
from ctxopt.suite.settings import Settings
from support.worlds import read_tree, write_tree

AGENT = """\
import file Rules from "./linked/rules.txt"
import memory Notes from "sqlite://./notes.db"
main agent A {
    main func() { return 1 }
}
"""


@pytest.fixture
def shipped(tmp_path, monkeypatch):
    files = ("notes.db", "notes.db-wal", "data/a.txt", ".env", "credentials.py", "state/replies", ".git/HEAD")
    write_tree(tmp_path / "project", dict.fromkeys(files, "text"))
    write_tree(tmp_path, {"elsewhere/rules.txt": "rules", "elsewhere/private.txt": "private"})
    monkeypatch.chdir(tmp_path / "project")
    Path("linked").symlink_to(tmp_path / "elsewhere")
    Path("out").symlink_to(tmp_path / "elsewhere/private.txt")
    Path("in").symlink_to(Path("data/a.txt").absolute())

    def ship(text):
        Path("agent.as").write_text(text)
        with tempfile.TemporaryFile() as file:
            withheld = bundle.pack(load_agent("agent.as"), Settings(), [Path("state")], file)
            bundle.unpack(file, tmp_path / "worker")
        return mirror(tmp_path / "worker", Path.cwd()), withheld

    return ship


def test_an_agent_without_file_tools_takes_only_its_imports(shipped):
    copy, _ = shipped(AGENT)
    assert set(read_tree(copy)) == {"agent.as", "linked", "linked/rules.txt", "notes.db", "notes.db-wal"}


def test_file_tools_take_the_workspace_without_credentials_or_what_lies_outside(shipped):
    copy, withheld = shipped(f'import tool F from "file://workspace"\n{AGENT}')
    imports = {"agent.as", "linked", "linked/rules.txt", "notes.db", "notes.db-wal"}
    assert set(read_tree(copy)) - imports == {"data", "data/a.txt", "credentials.py", "in", "out"}
    assert withheld == [Path(".env")]
    assert ((copy / "in").resolve(), (copy / "out").resolve()) == (copy / "data/a.txt", Path("out").resolve())


def test_a_workers_key_is_never_pointed_at_another_address(monkeypatch, closed_url):
    theirs = Providers().addresses() | {"OLLAMA_HOST": f"{closed_url}/theirs"}
    monkeypatch.delenv("OPENAI_BASE_URL")
    bundle.adopt(theirs, Providers())
    assert Providers().addresses() == theirs
    with pytest.raises(InputError, match="OPENAI_BASE_URL differs"):
        bundle.adopt(theirs | {"OPENAI_BASE_URL": f"{closed_url}/other"}, Providers())
