"""A scripted agent behind `core.protocols.Evaluator`, for searching without a source file or a server.

agent = Agent(sites(notes="none full*"), lambda picks, case: picks["notes"] == "full")
"""

import asyncio
import json
import random
from pathlib import Path

from ctxopt.core.calls import Call, Caps, Spending
from ctxopt.core.case import Case
from ctxopt.core.errors import AgentFailure, CapReached, OutsideError
from ctxopt.core.outcome import Outcome
from ctxopt.core.protocols import Preview
from ctxopt.searching.options import SearchOptions
from ctxopt.searching.search import Search
from ctxopt_parser.sites import Candidate, Site


def sites(**names):
    """A star marks the baseline, which is otherwise the first candidate."""
    found = []
    for label, text in names.items():
        candidates = tuple(Candidate(word.rstrip("*"), word) for word in text.split())
        pick = next((c.name for c in candidates if c.source.endswith("*")), candidates[0].name)
        found.append(Site(label, label, Path("agent.as"), len(found) + 1, candidates, pick, True))
    return found


def cases(count):
    return [Case(str(number), {"number": number}) for number in range(count)]


def luck(*keys):
    """From 0 to 1, and always the same for these keys."""
    return random.Random(repr(keys)).random()


class Journal(list):
    def entries(self):
        return json.loads(json.dumps(self))


class Agent:
    """`score(picks, case number)` may raise AgentFailure or OutsideError. `shown` gives what a prompt holds
    of the picks: runs that show the same are one purchase. Replies and journal last from search to search.
    """

    def __init__(self, sites, score, *, tokens=None, shown=None, usd=None, slots=1, delay=None):
        self.sites, self.slots = sites, slots
        self.score, self.usd, self.paid = score, usd if callable(usd) else lambda picks: usd, 0.0
        self.tokens = tokens or (lambda picks: 100)
        self.shown = shown or (lambda picks, case: picks)
        self.delay = delay or (lambda: 0)  # turns of the event loop that a reply takes
        self.journal, self.bought, self.runs = Journal(), set(), []
        self.in_flight, self.company = 0, []  # how many were in flight as each run began
        self.spending = Spending()

    def search(self, suite, calls=2000, usd=None, progress=lambda _: None, **options):
        self._begin(calls, usd)

        async def run():
            given = self.sites, suite, self, SearchOptions(**options), self.journal
            return await (await Search.plan(*given, progress=progress)).run()

        return asyncio.run(run())

    def plan(self, suite, calls=2000, usd=None, **options):
        self._begin(calls, usd)
        return asyncio.run(Search.plan(self.sites, suite, self, SearchOptions(**options), self.journal))

    def _begin(self, calls, usd):
        self.caps, self.held = Caps(calls, usd), (0, 0.0)
        self.spending = Spending(earlier_sent=len(self.bought), earlier_usd=self.paid)

    def _key(self, selection, case, repeat):
        return repr((self.shown(selection, case.input["number"]), case.input, repeat))

    def _buy(self, key, price):
        if key in self.bought:
            self.spending.cached += 1
            return
        calls, paid = len(self.bought) + 1, self.paid + price
        if self.caps.calls is not None and calls + self.held[0] > self.caps.calls:
            raise CapReached("The cap on calls is reached.")
        if self.caps.usd is not None and paid + self.held[1] > self.caps.usd + 1e-12:
            raise CapReached("The cap on dollars is reached.")
        self.bought.add(key)
        self.spending.sent += 1
        self.spending.usd += price
        self.paid = paid

    async def run(self, variant, case, repeat=0):
        selection = variant.selection
        key, about = self._key(selection, case, repeat), (case.id, dict(selection), repeat)
        try:
            score = float(self.score(selection, case.input["number"]))
        except OutsideError as error:
            return Outcome(*about, error=str(error))
        except AgentFailure as failure:
            return Outcome(*about, failure=str(failure), score=0.0)
        self._buy(key, self.usd(selection) or 0)
        self.runs.append(about)
        self.in_flight += 1
        self.company.append(self.in_flight)
        try:
            for _ in range(self.delay()):
                await asyncio.sleep(0)
        finally:
            self.in_flight -= 1
        call = Call(key, "model", "", "", "", self.tokens(selection), usd=self.usd(selection))
        return Outcome(*about, calls=(call,), score=score, passed=score >= 0.5)

    async def preview(self, variant, case, repeat=0):
        selection = variant.selection
        key = self._key(selection, case, repeat)
        unpaid, usd = int(key not in self.bought), self.usd(selection)
        return Preview((key,), 1, unpaid, self.tokens(selection), 0, usd and usd * unpaid)

    def hold_back(self, calls=0, usd=0.0):
        self.held = calls, usd
