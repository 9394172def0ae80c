"""The public functions. They block until they are done, in a script or in a notebook's running loop."""

import asyncio
import shlex
import warnings
from collections.abc import Coroutine, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from ctxopt.agents.loading import read_agent
from ctxopt.agents.rewriting import flat_sources
from ctxopt.core.errors import CapReached, InputError, OutsideError
from ctxopt.core.files import absolute, shown
from ctxopt.evaluating import whole_suite
from ctxopt.evaluating.gates import Gates
from ctxopt.evaluating.result import EvalRecord
from ctxopt.experiment.options import STATE, Options
from ctxopt.release import building, output_folder
from ctxopt.report import documents, frames
from ctxopt.report.console import describe
from ctxopt.report.progress import ProgressDisplay
from ctxopt.report.site_list import sites_document
from ctxopt.searching import command as searching
from ctxopt.searching.options import SearchOptions
from ctxopt.searching.result import SearchRecord
from ctxopt.subsets.search import plan
from ctxopt_parser.errors import SourceError

if TYPE_CHECKING:
    from pandas import DataFrame

_T = TypeVar("_T")
_USUAL = SearchOptions()
_HOLDOUT_NOT_GIVEN = float(str(_USUAL.share))  # an object of its own, which `is` tells from a caller's 0.4


class SearchResult:
    """What `search` found. The attributes are those of `ctxopt search --json`."""

    def __init__(self, record: SearchRecord) -> None:
        self._record = record
        document = self.to_dict()
        self.verdict: str = document["verdict"]
        self.reason: str = document["reason"]
        self.baseline: dict[str, str] = document["baseline"]
        self.best: dict[str, str] = document["best"]
        self.written: bool = document["written"]
        self.diff: str = document["diff"]
        self.stopped: str = document["stopped"]
        self.calls: dict[str, int | None] = document["calls"]

    def to_dict(self) -> dict[str, Any]:
        return documents.search_document(self._record)

    def to_pandas(self, table: Literal["cases", "effects", "trials"] = "cases") -> "DataFrame":
        """A row for each judged outcome, each candidate, or each selection that was run."""
        tables = {"cases": frames.outcomes, "effects": frames.effects, "trials": frames.trials}
        if table not in tables:
            raise InputError(f"There is no table {table!r}. Choose one of: {', '.join(tables)}.")
        return tables[table](self._record)

    def __repr__(self) -> str:
        return f"<SearchResult {self.verdict}: {self.reason}>"


class EvalResult:
    """What `evaluate` found. The attributes are those of `ctxopt eval --json`."""

    def __init__(self, record: EvalRecord) -> None:
        self._record = record
        document = self.to_dict()
        self.score: float | None = document["score"]
        self.cases: int = document["cases"]
        self.errors: int = document["errors"]
        self.tokens: float | None = document["tokens"]
        self.calls: dict[str, int | None] = document["calls"]

    def to_dict(self) -> dict[str, Any]:
        return documents.eval_document(self._record)

    def to_pandas(self) -> "DataFrame":
        """A row for each outcome."""
        return frames.outcomes(self._record)

    def __repr__(self) -> str:
        return f"<EvalResult score={self.score} cases={self.cases} errors={self.errors}>"


class Sites(list[dict[str, Any]]):
    """The list that `ctxopt sites --json` prints."""

    def to_pandas(self) -> "DataFrame":
        """A row for each candidate."""
        return frames.candidates(self)


def search(
    agent: str | Path,
    fixtures: str | Path,
    *,
    write: bool = False,
    accept: bool = False,
    holdout: float = _HOLDOUT_NOT_GIVEN,
    seed: int = _USUAL.seed,
    sampler: str = _USUAL.sampler,
    margin: float = _USUAL.margin * 100,
    max_tokens: int | None = None,
    keep_going: bool = False,
    repeats: int = 1,
    only: str | Sequence[str] | None = None,
    pin: Mapping[str, str | Sequence[str]] | None = None,
    model: str | Mapping[str, str] | None = None,
    concurrency: int | None = None,
    state: str | Path = STATE,
    max_calls: int | None = None,
    max_usd: float | None = None,
    fresh: bool = False,
    refresh: bool = False,
    cluster: str | None = None,
    python: str | Path | None = None,
) -> SearchResult:
    """`ctxopt search`, with its flags as arguments. The source changes only with `write` or `accept`."""
    limits = {"max_calls": max_calls, "max_usd": max_usd, "concurrency": concurrency}
    options = _options(model, state, python, fresh=fresh, refresh=refresh, cluster=cluster, **limits)
    flags: dict[str, Any] = {
        "holdout": None if holdout is _HOLDOUT_NOT_GIVEN else holdout,
        "seed": seed,
        "sampler": sampler,
        "repeats": repeats,
        "keep_going": keep_going,
    }
    sites, pins = [only] if isinstance(only, str) else list(only or ()), _choices(pin)
    settings = SearchOptions(**flags, margin=margin / 100, max_tokens=max_tokens, only=sites, pins=pins)
    flags |= {"only": sites, "pin": [f"{site}={name}" for site, name in pins.items()]}
    flags |= {"margin": margin, "max_tokens": max_tokens, "accept": accept, "diff": not (write or accept)}
    command = _command("search", agent, fixtures, options, flags)
    options = replace(options, write=write or accept, accept=accept, command=command)
    with _errors(), ProgressDisplay() as display:
        record = _wait(searching.search(agent, fixtures, options, settings, display, plan))
    assert isinstance(record, SearchRecord)
    _warn(*record.about.warnings)
    if record.refusal:
        raise InputError(record.refusal)
    return SearchResult(record)


def evaluate(
    agent: str | Path,
    fixtures: str | Path,
    *,
    select: Mapping[str, str | Sequence[str]] | None = None,
    repeats: int = 1,
    model: str | Mapping[str, str] | None = None,
    concurrency: int | None = None,
    state: str | Path = STATE,
    max_calls: int | None = None,
    max_usd: float | None = None,
    fresh: bool = False,
    refresh: bool = False,
    cluster: str | None = None,
    python: str | Path | None = None,
) -> EvalResult:
    """`ctxopt eval`. `select` maps sites, by label or id, to candidates, or to lists for `some_of`."""
    limits = {"max_calls": max_calls, "max_usd": max_usd, "concurrency": concurrency}
    options = _options(model, state, python, fresh=fresh, refresh=refresh, cluster=cluster, **limits)
    choices = _choices(select)
    flags = {"select": [f"{site}={name}" for site, name in choices.items()], "repeats": repeats}
    options = replace(options, command=_command("eval", agent, fixtures, options, flags))
    with _errors(), ProgressDisplay() as display:
        record = _wait(whole_suite.evaluate(agent, fixtures, options, choices, Gates(), (), repeats, display))
    assert isinstance(record, EvalRecord)
    _warn(*record.about.warnings)
    if record.evaluation.outage:
        raise OutsideError(record.evaluation.outage)
    if record.evaluation.unrun:
        raise CapReached(
            f"A cap left {record.evaluation.unrun:,} of the cases unrun. Raise it, and call again."
        )
    return EvalResult(record)


def sites(agent: str | Path) -> Sites:
    """`ctxopt sites`."""
    with _errors():
        return Sites(sites_document(read_agent(agent)[0].sites))


def flatten(agent: str | Path, output: str | Path | None = None) -> dict[str, str]:
    """Each source file's flattened text, by its path. With `output`, also writes the tree that `-o` does."""
    with _errors():
        agents = building.read_agents([Path(agent)])
        if output is not None:
            built = building.build(agents, absolute(output))
            output_folder.write(built, absolute(output), whole=False)
            _warn(*built.notes)
        return {shown(path): text for one in agents for path, text in flat_sources(one).items()}


def profile(
    logs: str | Path | Iterable[str | Path],
    *,
    source: str | Path | Iterable[str | Path] = (),
    tools: str | Path | None = None,
    model: str | None = None,
) -> "DataFrame":
    """`ctxopt profile`: a row for each part. The rest of its JSON document is in the table's `attrs`."""
    from ctxopt.profiling import command
    from ctxopt.report.profile_summary import frame

    if not (paths := _paths(logs)):
        raise InputError("No log was given. Name a file or a folder of recorded calls.")
    with _errors():
        return frame(command.profile(paths, _paths(source), Path(tools) if tools else None, model))


def _paths(given: str | Path | Iterable[str | Path]) -> list[Path]:
    return [Path(path) for path in ([given] if isinstance(given, str | Path) else given)]


def _options(
    model: str | Mapping[str, str] | None, state: str | Path, python: str | Path | None, **same: Any
) -> Options:
    models: dict[str | None, str] = {None: model} if isinstance(model, str) else dict((model or {}).items())
    return Options(models=models, state=Path(state), python=str(python) if python else None, **same)


def _choices(picks: Mapping[str, str | Sequence[str]] | None) -> dict[str, str]:
    return {site: n if isinstance(n, str) else ",".join(n) for site, n in (picks or {}).items()}


def _command(
    name: str, agent: str | Path, fixtures: str | Path, options: Options, flags: dict[str, Any]
) -> str:
    """The command line that does the same, for a report to show."""
    models = [f"{name}={uri}" if name else uri for name, uri in options.models.items()]
    shared = {
        "model": models,
        "max_calls": options.max_calls,
        "max_usd": options.max_usd,
        "state": options.state,
        "python": options.python,
    }
    words = ["ctxopt", name, str(agent), "--fixtures", str(fixtures)]
    for key, values in (flags | shared).items():
        for value in values if isinstance(values, list) else [values]:
            if value is not None and value is not False:
                words += ["--" + key.replace("_", "-"), *([] if value is True else [str(value)])]
    return shlex.join(words)


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except SourceError as error:
        raise InputError("\n".join(map(describe, error.findings))) from None
    except OSError as error:
        raise InputError(f"{error.filename or 'the system'}: {error.strerror or error}.") from error


def _warn(*sentences: str) -> None:
    for sentence in sentences:
        warnings.warn(sentence, stacklevel=3)


def _wait(job: Coroutine[Any, Any, _T]) -> _T:
    """Run on a loop in a thread of its own, since the caller's thread may have one running."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(job)
    with ThreadPoolExecutor(1) as thread:
        done = thread.submit(_drive, loop, task)
        try:
            return done.result()
        except KeyboardInterrupt:
            if not loop.is_closed():
                loop.call_soon_threadsafe(task.cancel)
            raise


def _drive(loop: asyncio.AbstractEventLoop, task: "asyncio.Task[_T]") -> _T:
    with asyncio.Runner(loop_factory=lambda: loop):
        return loop.run_until_complete(task)
