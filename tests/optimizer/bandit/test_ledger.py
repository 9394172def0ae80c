import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from ctxopt.bandit import Arm, Bandit, BanditError

ARMS = [Arm("tool:a", 1), Arm("tool:b", 1)]
LOOP = """
import sys
from ctxopt.bandit import Arm
from ctxopt.bandit import Bandit
bandit = Bandit("b.db", [Arm("tool:a", 1), Arm("tool:b", 1)], 2)
for _ in range(int(sys.argv[1])):
    bandit.observe(bandit.select(), ["tool:a"], 1)
    print(flush=True)
"""


def counts():
    status = Bandit("b.db").status().overall
    return {status.observed, status.arms[0].used, status.arms[1].pulls}


def test_processes_that_start_together_lose_no_turn():
    others = [subprocess.Popen([sys.executable, "-c", LOOP, "40"]) for _ in range(3)]
    assert [other.wait() for other in others] == [0, 0, 0]
    assert counts() == {120}


def test_threads_that_race_to_observe_a_turn_count_it_once():
    bandit = Bandit("b.db", ARMS, 2)
    turns = [bandit.select() for _ in range(20)]
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(lambda turn: bandit.observe(turn, ["tool:a"]), sorted(turns * 4, key=str))) == 20
    assert counts() == {20}


def test_a_kill_leaves_whole_turns_and_every_one_that_returned():
    with subprocess.Popen([sys.executable, "-c", LOOP, "1000000"], stdout=subprocess.PIPE) as other:
        done = len(other.stdout.read(30))
        other.kill()
        done += len(other.stdout.read())
    assert counts() in ({done}, {done + 1})


def test_a_server_may_fork_after_it_has_built_its_bandit():
    fork = (
        "import os\nchild = os.fork()\nfor _ in range(20):\n    bandit.observe(bandit.select(), ['tool:a'])"
    )
    subprocess.run([sys.executable, "-c", f"{LOOP}{fork}\nchild and os.wait()", "1"], check=True)
    assert counts() == {41}


def test_the_library_imports_nothing_outside_the_standard_one():
    code = "import sys; old = {*sys.modules}; import ctxopt.bandit; print(*{*sys.modules} - old)"
    names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {name.partition(".")[0] for name in names} - sys.stdlib_module_names == {"ctxopt"}


@pytest.mark.parametrize(
    ("sql", "message"),
    [("PRAGMA user_version = 2", "newer format 2"), ("PRAGMA application_id = 0", "another program's")],
)
def test_a_file_that_is_not_ours_to_read_is_refused_and_left_alone(sql, message):
    Bandit("b.db", ARMS, 2).close()
    with closing(sqlite3.connect("b.db")) as db:
        db.execute(sql)
    before = Path("b.db").read_bytes()
    with pytest.raises(BanditError, match=message):
        Bandit("b.db", ARMS, 2)
    assert Path("b.db").read_bytes() == before


def test_a_file_that_is_no_database_is_left_alone():
    Path("arms.yaml").write_text("- {id: a, tokens: 1}\n")
    with pytest.raises(BanditError, match="not a database"):
        Bandit("arms.yaml", ARMS, 2)
    assert Path("arms.yaml").read_text() == "- {id: a, tokens: 1}\n"
