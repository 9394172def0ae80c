"""The default sampler: it learns what each candidate does, and spends calls where the pick is in doubt.

It draws plausible effects from the model, and runs the best selection under each draw on one case. On
recorded grids these lose points: more or fewer selections on a case, narrower or wider draws, expecting
neighbouring budgets to behave alike, and choosing selections to shrink the doubt between likely winners.
"""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial, Trial

from ctxopt.searching.evidence import Evidence, Job
from ctxopt.searching.model.fitting import Fit, Fitter
from ctxopt.searching.samplers.study import Trials, distributions
from ctxopt.searching.space import Choice

VISIT = 4  # selections run together on one case
FOCUS = 2.0  # how strongly cases on which selections differ are preferred
SETTLED = 0.01  # the score that the leader is expected to lose to the true best
LEAST_RUNS = 80  # of two selections, 40 ties leave a gain of 7 points unlikely, and 10 ties only one of 26


class EffectsSampler(BaseSampler):
    """Thompson sampling on a model of the sites' effects, a few selections on one case at a time.

    Its evidence is the study's: each case's score, from 0 to 1, reported to its trial with the case's number
    as the step. It chooses the cases too, so in a study of its own an objective reads:

        picks = {site: trial.suggest_categorical(site, names) for site, names in space.names.items()}
        for case in sampler.cases(trial):
            trial.report(run(picks, case), case)
    """

    def __init__(
        self, evidence: Evidence, fitter: Fitter, seed: int, no_signal: Callable[[], bool] = lambda: False
    ) -> None:
        self._no_signal = no_signal
        self._evidence, self._fitter, self._space = evidence, fitter, evidence.space
        self._distributions = distributions(self._space.names)
        self._rng = np.random.default_rng(seed)
        self._planned: deque[Job] = deque()
        self._opening = self._balanced()
        self._trials_read = 0
        self._fit: Fit | None = None
        self._winners: Iterator[Choice] = iter(())
        self._settled_fits = 0  # fits in a row that left next to nothing to gain
        self._led_since = 0
        self.reason = ""

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return self._distributions

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        """The next job's selection, or the leader once nothing is worth running."""
        job, fit = self.next_job(study), self._fitter.latest
        return self._space.selection(job.choice if job else fit.leader if fit else self._space.baseline)

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        raise ValueError(f"{param_name!r} is not one of the sampler's sites.")

    def after_trial(self, study: Study, trial: FrozenTrial, *_: object) -> None:
        self._evidence.read(trial)
        if self._is_next(trial):
            self._planned.popleft()  # the objective chose its own cases
        if not self.next_job(study):
            with suppress(RuntimeError):  # outside `Study.optimize`
                study.stop()

    def cases(self, trial: Trial) -> list[int]:
        """Those to run now, in a trial that has just been given its selection."""
        return [self.take().case] if self._is_next(trial) else []

    def _is_next(self, trial: Trial | FrozenTrial) -> bool:
        return bool(self._planned) and self._planned[0].choice == self._space.choice(trial.params)

    def next_job(self, study: Study) -> Job | None:
        """None when nothing is worth running, unless outcomes still to come change that."""
        if not self._planned:
            for trial in (trials := study.get_trials(deepcopy=False))[self._trials_read :]:
                self._evidence.read(trial)
            self._trials_read = len(trials)
            self._plan(self._fitter.refresh())
        if not self._planned:
            self._plan(self._fitter.refresh(eagerly=True))
        return self._planned[0] if self._planned else None

    def take(self) -> Job:
        return self._planned.popleft()

    def _plan(self, fit: Fit | None) -> None:
        opening = min(2 * max(VISIT, *self._space.sizes), self._space.size * self._evidence.cases)
        if fit is None or len(self._evidence.started) < opening:
            choices = [next(self._opening) for _ in range(min(VISIT, self._space.size))]
            self._visit(choices, np.ones(self._evidence.cases))
            if self._planned or fit is None:
                return
        if self._no_signal():  # a model of such scores would only chase the cheapest selection
            self._visit([next(self._opening), next(self._opening)], np.ones(self._evidence.cases))
            if self._planned:
                return
        if fit is not self._fit:
            self._follow(fit)
        if self._is_settled(fit):
            return
        self.reason = "Every selection that could still be the best has been run on every case."
        open_choices = (c for c in itertools.islice(self._winners, len(fit.winners)) if self._is_open(c))
        choices = []
        for choice in open_choices:
            if choice not in choices:
                choices.append(choice)
            if len(choices) == VISIT:
                break
        if len(choices) == 1:  # one score on a case says little without another
            choices.append(next(self._opening))
        self._visit(choices, fit.outcome_variances**FOCUS)

    def _follow(self, fit: Fit) -> None:
        if not self._fit or fit.leader != self._fit.leader:
            self._led_since = fit.size
        self._fit = fit
        self._winners = itertools.cycle(fit.winners)
        self._settled_fits = self._settled_fits + 1 if fit.regret < SETTLED else 0

    def _is_settled(self, fit: Fit) -> bool:
        candidates = sum(self._space.sizes)
        if self._settled_fits >= 2 and fit.size >= max(8 * candidates, LEAST_RUNS):
            self.reason = "No other selection is likely to beat the pick, so more calls would not change it."
            return True
        # On a small suite the doubt that remains is about cases that it does not have.
        thorough = max(2 * self._led_since, candidates * max(self._evidence.cases, 12))
        if fit.size >= thorough and not self._is_open(fit.leader):
            self.reason = (
                "The pick has been run on every case, and has led for the second half of the search."
            )
            return True
        return False

    def _is_open(self, choice: Choice) -> bool:
        return self._evidence.runs[choice] < self._evidence.cases

    def _visit(self, choices: list[Choice], weights: np.ndarray) -> None:
        """Plan these selections on the most telling case that has not met them."""
        started, best = self._evidence.started, list[Job]()
        choices = list(dict.fromkeys(choices))
        wanted = min(2, sum(map(self._is_open, choices)))
        for case in np.argsort(-weights / (self._evidence.visits + VISIT), kind="stable") if wanted else ():
            jobs = [job for choice in choices if (job := Job(choice, int(case))) not in started]
            best = max(best, jobs, key=len)
            if len(best) >= wanted:
                break
        self._planned.extend(best)

    def _balanced(self) -> Iterator[Choice]:
        """The baseline, then selections in which each site's candidates take turns."""

        def turns(size: int, first: int) -> Iterator[int]:
            yield from np.roll(range(size), -first).tolist()
            while True:
                yield from self._rng.permutation(size).tolist()

        return zip(*map(turns, self._space.sizes, self._space.baseline), strict=True)


class EffectsSchedule:
    """A selection has one trial, which stays open: it may be given another case at any time."""

    def __init__(self, evidence: Evidence, sampler: EffectsSampler) -> None:
        self._sampler = sampler
        self.trials = Trials(evidence, sampler)

    @property
    def reason(self) -> str:
        return self._sampler.reason

    def propose(self) -> Job | None:
        if not (job := self._sampler.next_job(self.trials.study)):
            return None
        if job.choice not in self.trials:
            self.trials.ask()
        return self._sampler.take()

    def adopt(self, job: Job) -> None:
        if job.choice not in self.trials:
            self.trials.add(job.choice)
