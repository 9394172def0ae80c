"""Runs a Python agent in worker processes, with its model calls through the gateway."""

import asyncio
import os
from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Self

import libcst as cst

from ctxopt.agents.loading import python_program
from ctxopt.core.calls import Caps
from ctxopt.core.case import Case
from ctxopt.core.errors import AgentFailure, InputError, OutsideError, RefusedOption
from ctxopt.core.files import shown
from ctxopt.core.jsontext import Json
from ctxopt.core.outcome import Outcome
from ctxopt.core.selection import Selection, baseline
from ctxopt.core.snapshot import Snapshot
from ctxopt.models.case_calls import CaseCalls
from ctxopt.models.formats.vendors import MODEL_CALL
from ctxopt.models.gateway import Gateway
from ctxopt.models.meter import Meter
from ctxopt.runners.explaining import with_cause, with_place
from ctxopt.runners.python.pool import Pool
from ctxopt.runners.python.resident import Resident
from ctxopt.runners.python.substitutes import Shelf
from ctxopt_parser.python.program import TAG

IMPORT_LIMIT = 300.0  # seconds, unless a case's limit is longer

_BYPASSED = (
    "The agent calls a model at an address of its own, so those calls are not stored, counted or capped, and "
    "the cost is unknown. Build its client with no base URL, and set {} instead."
)
_BLOCKED = (
    "The agent calls a model at {} without passing ctxopt, so the cap cannot be kept and the call was not "
    "sent. Let its client take its address from {}, or from a variable named under `providers` in "
    "ctxopt.yaml. For a provider with another API, use a proxy that speaks one of those, or run without "
    "--max-calls and --max-usd."
)
_UNSEEN = (
    "No model call of the agent reached ctxopt, so its cost is unknown and no cap applies to it. Calls are "
    "metered when the client reads {}."
)


class _Spent(Exception):
    """This worker cannot take the case, as when the project imports only once. A new one may."""


class PythonRunner:
    """A worker imports the project again only when a pick changes at a site whose value outlives a case."""

    def __init__(self, snapshot: Snapshot, meter: Meter, timeout: float) -> None:
        if not hasattr(os, "fork"):
            raise InputError("Running a Python agent needs Linux or macOS. On Windows, use WSL.")
        self.snapshot = snapshot
        self._meter = meter
        self._timeout = timeout
        providers = meter.providers.by_name.values()
        self._addresses = " or ".join(provider.addresses[0] for provider in providers)
        self._capped = meter.user_caps != Caps()
        bypass = {
            "call": MODEL_CALL,
            "clients": [provider.package for provider in providers if provider.package],
            "addresses": [name for provider in providers for name in provider.addresses],
            "block": self._capped,
        }
        self._setup = _setup(snapshot) | {"bypass": bypass}
        self._baseline = baseline(snapshot.sites)
        self._gateway = Gateway(meter)
        self._pool = Pool(lambda: Resident(snapshot, self._gateway.admit(CaseCalls(meter))))
        self._shelf = Shelf()
        self._files = self._shelf.put(snapshot.files)
        self._importable = False
        self._kept: set[str] = set()  # sites whose value outlives a case
        self._passing: set[str] = set()  # sites whose value has been shown not to
        self._testing = asyncio.Lock()  # one test settles a site for every worker

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self._pool.close()
        finally:
            self._shelf.close()
            await self._gateway.close()

    def with_files(self, files: Mapping[Path, bytes]) -> Self:
        other = copy(self)
        other._files = self._shelf.put(files)
        return other

    async def run(self, selection: Selection, case: Case, calls: CaseCalls) -> Outcome:
        outcome = Outcome(case.id, dict(selection))
        try:
            reply = await self._answer(selection, case, calls, observe=False)
        except AgentFailure as failure:
            return replace(outcome, failure=str(failure), calls=tuple(calls.made))
        except RefusedOption as refusal:
            raise with_place(refusal, self.snapshot) from None
        except OutsideError as error:
            return replace(outcome, error=str(error), calls=tuple(calls.made))
        unseen = not (calls.made or reply["client"] or "failure" in reply)
        if reply["bypassed"] or unseen:
            self._meter.warn((_BYPASSED if reply["bypassed"] else _UNSEEN).format(self._addresses))
        outcome = replace(
            outcome,
            result=reply.get("result"),
            failure=reply.get("failure"),
            calls=tuple(calls.made),
            reached=tuple(sorted(reply["reached"])),
            metered=not (reply["bypassed"] or unseen),
        )
        return with_cause(outcome)

    async def rehearse(self, selection: Selection, case: Case, calls: CaseCalls) -> None:
        return None

    async def candidate_values(
        self, selection: Selection, case: Case, calls: CaseCalls
    ) -> dict[str, dict[str, str]]:
        """Each candidate's value as text, by site id and name, at the sites that the case reaches.

        This runs the case and every candidate's lambda; any model call goes through `calls`. A site that is
        reached many times gives its values on separate lines. None, or a candidate that raises, gives "".
        """
        try:
            values = (await self._answer(selection, case, calls, observe=True))["values"]
        except (AgentFailure, OutsideError):
            return {}
        return {id: {name: "\n".join(texts) for name, texts in site.items()} for id, site in values.items()}

    async def _answer(self, selection: Selection, case: Case, calls: CaseCalls, *, observe: bool) -> Json:
        picks = {**self._baseline, **selection}
        message = {"selection": picks, "observe": observe, "input": case.input}
        while True:
            try:
                async with self._pool.worker(lambda one: not one.differs(picks) & self._kept) as worker:
                    reply = await (self._observe if observe else self._run)(worker, message, calls)
                    problem = worker.entry.problem
            except _Spent:
                continue
            if problem:
                raise problem
            return reply

    async def _run(self, worker: Resident, message: Json, calls: CaseCalls) -> Json:
        selection = message["selection"]
        if not await self._reusable(worker, selection):
            await self._import(worker, message, CaseCalls(self._meter))
        reply = await self._request(worker, message, calls, self._timeout)
        if not worker.entry.problem:
            worker.last_cases |= dict.fromkeys(reply["reached"], (message, calls.repeat))
        reached = {*reply["reached"], *(worker.picks.keys() - self._passing)}
        return {**reply, "reached": reached, "bypassed": reply["bypassed"] or worker.bypassed}

    async def _reusable(self, worker: Resident, selection: Selection) -> bool:
        """Whether nothing that the worker holds was made with another pick."""
        changed = worker.differs(selection)
        if not worker.imported or worker.files != self._files or changed & self._kept:
            return False
        async with self._testing:
            for id in sorted(changed & worker.last_cases.keys()):
                if id not in self._kept and id not in self._passing:
                    await self._test(worker, id)
        return changed <= self._passing

    async def _test(self, worker: Resident, id: str) -> None:
        """Repeat the last case that reached a site. If it no longer does, the agent has cached the value."""
        last = message, repeat = worker.last_cases[id]
        sites = {site for site, case in worker.last_cases.items() if case == last}
        try:
            reply = await self._request(worker, message, CaseCalls(self._meter, repeat), self._timeout)
        except (AgentFailure, OutsideError):
            self._keep(sites)
            raise _Spent from None
        self._passing |= sites - self._kept
        self._keep(sites - reply["reached"].keys())
        if worker.spent:
            raise _Spent

    def _keep(self, sites: Collection[str]) -> None:
        self._kept.update(sites)
        self._passing.difference_update(sites)

    async def _observe(self, worker: Resident, message: Json, calls: CaseCalls) -> Json:
        at_import = await self._import(worker, message, calls)
        worker.imported = False  # candidates that were not picked may have changed its state
        reply = await self._request(worker, message, calls, self._timeout)
        return {"values": at_import["values"] | reply["values"]}

    async def _import(self, worker: Resident, message: Json, calls: CaseCalls) -> Json:
        selection, again = message["selection"], worker.ready
        if not again:
            await worker.send(self._setup | {"gateway": self._gateway.host})
        worker.picks.clear()
        worker.last_cases.clear()
        worker.files = self._files
        order = {"selection": selection, "observe": message["observe"], "files": self._files}
        try:
            reply = await self._request(worker, order, calls, max(self._timeout, IMPORT_LIMIT))
        except AgentFailure as crash:
            reply = {"failure": str(crash), "reached": selection}
        if worker.entry.problem:
            raise worker.entry.problem
        if "failure" not in reply:
            worker.imported, worker.bypassed = True, reply["bypassed"]
            self._importable = True
            self._keep(reply["reached"])  # whichever thread reached them
            self._pool.ready(worker)
            return reply
        if again:
            raise _Spent
        if any(selection[id] != self._baseline[id] for id in reply["reached"]):
            raise AgentFailure(reply["failure"])
        hint = ""
        if "ModuleNotFoundError" in reply["failure"]:
            hint = "\nThe agent runs in ctxopt's own Python environment. Install its libraries there."
        elif self._importable:
            hint = "\nAnother worker did import it. If only one process can at a time, give --concurrency 1."
        raise InputError(f"Cannot import {shown(self.snapshot.entry)}: {reply['failure']}{hint}")

    async def _request(self, worker: Resident, message: Json, calls: CaseCalls, limit: float) -> Json:
        reply = await worker.request(message, calls, limit)
        if self._capped and reply["bypassed"]:
            raise InputError(_BLOCKED.format(reply["bypassed"], self._addresses))
        if "refusal" in reply:
            raise InputError(reply["refusal"])
        self._keep([id for id, kept in reply["reached"].items() if kept])
        return reply


def _setup(snapshot: Snapshot) -> dict[str, Json]:
    """A worker's first message."""
    program = python_program(snapshot)
    sites = []
    for site in program.sites:
        candidates = program.modules[site.path].calls[site.id].candidates
        lambdas = [name for name, argument in candidates.items() if isinstance(argument.value, cst.Lambda)]
        sites.append({"id": site.id, "place": f"{shown(site.path)}:{site.line}", "lambdas": lambdas})
    return {
        "entry": str(program.entry),
        "module": program.name,
        "function": snapshot.function,
        "folders": [str(folder) for folder in program.folders],
        "sources": {str(path): program.tagged(path) for path in program.sources},
        "tag": TAG,
        "sites": sites,
    }
