import subprocess
import sys
from pathlib import Path

import lark
import pytest

from ctxopt_parser.agentscript import lark_parser
from support.programs import agent, load

TEXT = agent("return input")
EXPECTED = load(TEXT).files


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def start(monkeypatch, capfd):
    """Parses as a new process would, and says whether the table came from the cache."""
    uncached = lark_parser.load.__wrapped__

    def run():
        parser = uncached()
        monkeypatch.setattr(lark_parser, "load", lambda: parser)
        assert load(TEXT).files == EXPECTED
        assert capfd.readouterr() == ("", "")
        return parser.source_path == "<deserialized>"

    return run


@pytest.mark.parametrize(
    ("variable", "folder"), [("", ".cache"), ("relative", ".cache"), ("{home}/other", "other")]
)
def test_the_table_is_cached_in_the_users_own_folder(home, start, monkeypatch, variable, folder):
    monkeypatch.setenv("XDG_CACHE_HOME", variable.format(home=home))
    assert [start(), start()] == [False, True]
    (file,) = home.rglob("*.pickle")
    assert file.is_relative_to(home / folder / "ctxopt")
    assert file.parent.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:100] + data[:99:-1],
        lambda data: data.replace(b"return", b"retorn"),  # Lark itself would load this one
    ],
)
def test_a_damaged_cache_is_replaced(home, start, damage):
    start()
    (file,) = home.rglob("*.pickle")
    file.write_bytes(damage(file.read_bytes()))
    assert [start(), start()] == [False, True]


def test_another_version_of_lark_has_a_cache_of_its_own(start, monkeypatch):
    start()
    with monkeypatch.context() as patch:
        patch.setattr(lark, "__version__", "0")
        assert [start(), start()] == [False, True]
    assert start()


def test_a_cache_folder_that_cannot_be_made_is_done_without(home, start):
    (home / ".cache").write_text("a file")
    assert [start(), start()] == [False, False]


def test_a_cache_file_that_cannot_be_written_is_done_without(home, start, monkeypatch):
    def refuse(*_):
        raise PermissionError  # a folder's mode would not stop root

    monkeypatch.setattr(lark.utils.FS, "open", refuse)
    assert [start(), start()] == [False, False]


def test_a_user_with_no_home_can_parse(start, monkeypatch):
    def unknown():
        raise RuntimeError("Could not determine home directory.")

    monkeypatch.setattr(Path, "home", unknown)
    assert not start()


def test_processes_that_start_together_all_parse_and_leave_a_cache(home, start):
    (home / "agent.as").write_text(TEXT)
    command = [sys.executable, "-m", "ctxopt", "check", "agent.as"]
    processes = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(4)]
    assert [process.communicate()[1] for process in processes] == ["1 file: 0 errors, 0 warnings.\n"] * 4
    assert start()
