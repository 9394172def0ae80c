"""The Optuna study: a trial is one selection. It lives in memory, and is rebuilt from a result for export."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import BaseSampler
from optuna.trial import TrialState

from ctxopt.core.files import replace_files
from ctxopt.searching.result import SearchResult
from ctxopt.searching.space import Choice, Space

optuna.logging.set_verbosity(optuna.logging.WARNING)  # it announces every study and trial


def distributions(candidates: Mapping[str, Sequence[str]]) -> dict[str, BaseDistribution]:
    return {site: CategoricalDistribution(names) for site, names in candidates.items()}


class Trials:
    def __init__(self, space: Space, sampler: BaseSampler) -> None:
        self.study = optuna.create_study(direction="maximize", sampler=sampler)
        self._space = space
        self._distributions = distributions(space.names)
        self._seen: set[Choice] = set()

    def __contains__(self, choice: Choice) -> bool:
        return choice in self._seen

    def ask(self) -> optuna.Trial:
        trial = self.study.ask(self._distributions)
        self._seen.add(self._space.choice(trial.params))
        return trial

    def add(self, choice: Choice) -> optuna.Trial:
        """A trial that the sampler did not choose: the baseline, or one from the journal."""
        self.study.enqueue_trial(self._space.selection(choice))
        return self.ask()

    def tell(self, trial: optuna.Trial, score: float | None) -> None:
        self.study.tell(trial, score, TrialState.FAIL if score is None else TrialState.COMPLETE)


def rebuild(result: SearchResult, storage: optuna.storages.BaseStorage | None = None) -> optuna.Study:
    """The search as a study of two objectives: estimated score, and mean tokens a case."""
    study = optuna.create_study(study_name="ctxopt", storage=storage, directions=["maximize", "minimize"])
    for name in ("verdict", "reason", "baseline", "best", "sampler", "seed"):
        study.set_user_attr(name, getattr(result, name))
    study.set_user_attr("objectives", ["score", "tokens"])
    space = distributions(result.candidates)
    study.add_trials(
        optuna.trial.create_trial(
            params=trial.selection,
            distributions=space,
            values=[trial.score.mean, trial.tokens],
            user_attrs={"cases": trial.cases, "observed": trial.observed, "usd": trial.usd},
        )
        for trial in result.trials
    )
    return study


def export(result: SearchResult, path: Path) -> None:
    """Write the study as a SQLite file, for `optuna-dashboard sqlite:///PATH`. Replaces the file."""
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder) / "study.db"
        storage = optuna.storages.RDBStorage(f"sqlite:///{scratch}")
        rebuild(result, storage)
        storage.remove_session()
        storage.engine.dispose()
        replace_files({path: scratch.read_bytes()})
