import optuna
import pytest

from ctxopt.core.errors import InputError
from ctxopt.searching.samplers.study import export
from support.searches import Agent, cases, sites


def test_an_exported_study_opens_in_optuna_with_every_trial(tmp_path):
    agent = Agent(sites(notes="none full", tone="plain warm"), lambda picks, case: picks["notes"] == "full")
    result, path = agent.search(cases(30)), tmp_path / "study.db"
    path.write_text("an earlier export")
    export(result, path)
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{path}")
    assert [(t.params, t.values) for t in study.trials] == [
        (t.selection, [t.score.mean, t.tokens]) for t in result.trials
    ]
    assert study.user_attrs["best"] == {"notes": "full", "tone": "plain"}


def test_a_grid_too_large_to_list_is_refused_before_any_call():
    agent = Agent(sites(**{f"s{n}": "a b c d e" for n in range(20)}), lambda picks, case: 1)
    with pytest.raises(InputError, match="at most 10,000"):
        agent.search(cases(30), sampler="grid")
    assert not agent.bought
