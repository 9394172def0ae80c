"""The bandit's state and policy, and a release tree, as an earlier release wrote them."""

from pathlib import Path

import yaml

from ctxopt.bandit import Bandit
from released.describing import changes
from released.opening import each_release, run
from support.shop import ctxopt

FLATTEN = ("flatten", "ruled.as", "-o", "dist")


def policy():
    found = yaml.safe_load(Path("policy.yaml").read_text())
    return {key: found[key] for key in ("budget", "default", "kinds")}


@each_release
def test_a_bandit_has_the_same_status_and_makes_the_same_choices(old):
    was = old.read("bandit")
    assert changes(was["status"], run("bandit status bandit.db --json")) == []
    choices = [run("bandit select bandit.db --seed 0 --kind", turn["kind"]) for turn in was["choices"]]
    assert changes(was["choices"], choices) == []


@each_release
def test_a_bandit_keeps_its_settings_and_learns_from_each_turn_once(old):
    was = old.read("bandit")
    with Bandit("bandit.db") as bandit:
        assert (bandit.budget, bandit.min_pulls, bandit.explore) == (600, 3, 0.2)
        assert not bandit.observe(was["observed"], reward=1.0)
        assert bandit.observe(was["waiting"], reward=1.0)
        assert bandit.observe_log("turns.jsonl").repeated == 1
        assert bandit.status().overall.observed == was["status"]["overall"]["observed"] + 1


@each_release
def test_a_policy_is_recognised_and_replaced(old):
    was = policy()
    ctxopt("bandit", "apply", "bandit.db", "-o", "policy.yaml")
    assert policy() == was
    run("bandit select bandit.db --budget 700")
    ctxopt("bandit", "apply", "bandit.db", "-o", "policy.yaml")
    assert policy()["budget"] == 700


@each_release
def test_a_release_tree_is_up_to_date(old):
    ctxopt(*FLATTEN, "--check")


@each_release
def test_a_build_replaces_and_removes_the_files_of_the_old_one(old):
    Path("dist/mine.txt").write_text("Not ctxopt's.")
    Path("ruled.as").write_text(Path("plain.as").read_text())
    assert Path("dist/rules.txt").exists()
    ctxopt(*FLATTEN, "--check", code=1)
    ctxopt(*FLATTEN)
    assert Path("dist/ruled.as").read_text() == Path("plain.as").read_text()
    assert not Path("dist/rules.txt").exists()
    assert Path("dist/mine.txt").exists()


@each_release
def test_a_build_spares_a_file_that_was_changed_in_the_old_tree(old):
    Path("dist/rules.txt").write_text("Changed.")
    assert "rules.txt" in ctxopt(*FLATTEN, code=2).stderr
    assert Path("dist/rules.txt").read_text() == "Changed."
