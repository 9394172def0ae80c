"""Wires an agent to the store, the meter and a runner for the length of one command."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ctxopt.agents.loading import fingerprint, imports, load_agent
from ctxopt.agents.suite_checks import idle_rules, refuse_misspelt
from ctxopt.core.calls import Caps
from ctxopt.core.errors import CtxoptError, InputError
from ctxopt.core.files import absolute
from ctxopt.core.jsontext import Json, digest
from ctxopt.core.secrets import Secrets
from ctxopt.core.snapshot import Snapshot
from ctxopt.core.variant import Variant
from ctxopt.experiment.evaluator import AgentEvaluator
from ctxopt.experiment.options import Options
from ctxopt.models.meter import Meter
from ctxopt.runners.opening import open_runner
from ctxopt.runners.runner import Runner
from ctxopt.runtime.tools.recorder import Recorder
from ctxopt.runtime.tools.toolbox import Mode, Toolbox
from ctxopt.store.runs import Run
from ctxopt.store.store import Store
from ctxopt.suite.loading import Suite, load_suite
from ctxopt.suite.settings import Settings

if TYPE_CHECKING:
    from ctxopt.runners.cluster.coordinator import Cluster


def load(
    target: str | Path,
    fixtures: str | Path,
    *,
    need_checks: bool = True,
    read: Callable[[Path], bytes] | None = None,
) -> tuple[Snapshot, Suite]:
    """An agent and its suite, both checked before anything is paid for."""
    snapshot = load_agent(target, read=read)
    name, inputs = snapshot.entry.stem, snapshot.inputs
    suite = load_suite(absolute(fixtures), name=name, inputs=inputs, need_checks=need_checks)
    refuse_misspelt(snapshot, suite)
    return replace(snapshot, warnings=(*snapshot.warnings, *idle_rules(snapshot, suite))), suite


class Session:
    store: Store
    meter: Meter
    evaluator: AgentEvaluator
    models: dict[str, str]  # each `import llm` name, and the URI that really answers for it

    def __init__(self, snapshot: Snapshot, settings: Settings, options: Options, mode: Mode) -> None:
        self.snapshot, self.settings, self.options, self._mode = snapshot, settings, options, mode
        self.secrets = Secrets()
        self.run: Run | None = None  # None for a command that keeps no record
        self._recorder: Recorder | None = None

    async def open(self, stack: AsyncExitStack, kind: str | None, identity: Json) -> None:
        snapshot, settings, options = self.snapshot, self.settings, self.options
        overrides = self._overrides(snapshot)
        self.store = stack.enter_context(Store(absolute(options.state), self.secrets))
        if kind and not options.estimate:
            world = [repr(settings.tools), settings.runner, settings.judge]
            name = digest(kind, fingerprint(snapshot), sorted(map(repr, overrides.items())), world, identity)
            self.run = self.store.run(name[:12], kind, fresh=options.fresh)
        # Before the meter, which waits on leaving for the replies that workers still owe.
        cluster = await self._connect(stack)
        meter = Meter(
            self.store,
            overrides=overrides,
            concurrency=cluster.concurrency if cluster else options.concurrency,
            caps=Caps(options.max_calls, options.max_usd),
            prices=settings.prices,
            fresh=options.fresh,
            run=self.run,
            sender=cluster.sender if cluster else None,
        )
        self.meter = await stack.enter_async_context(meter)
        for warning in snapshot.warnings:
            meter.warn(warning)
        self.models = {name: meter.resolve(name, uri) for name, uri in snapshot.models.items()}
        self.evaluator = AgentEvaluator(
            snapshot,
            await self._open_runner(snapshot, meter, cluster, stack),
            meter,
            judge=settings.judge or overrides.get(None) or next(iter(self.models.values()), None),
            secrets=self.secrets,
        )

    @asynccontextmanager
    async def prepare(self, variant: Variant) -> AsyncIterator[None]:
        """For the length of the block, the evaluator can run this variant's model and revision."""
        snapshot = variant.revision or self.snapshot
        meter = self.meter.with_overrides(
            {None: variant.model} if variant.model else self._overrides(snapshot)
        )
        async with AsyncExitStack() as stack:
            runner = await self._open_runner(snapshot, meter, await self._connect(stack), stack)
            self.evaluator.add_runner(variant, runner, meter)
            yield

    async def _connect(self, stack: AsyncExitStack) -> "Cluster | None":
        if self.options.cluster is None or self.options.estimate:
            return None
        from ctxopt.runners.cluster.coordinator import Cluster

        return await stack.enter_async_context(Cluster(self.options.cluster, self.options.concurrency))

    async def _open_runner(
        self, snapshot: Snapshot, meter: Meter, cluster: "Cluster | None", stack: AsyncExitStack
    ) -> Runner:
        settings = self.settings
        self.secrets.add_named(snapshot.sources.values())
        if imports(snapshot, "tool"):  # one may come across a key, as in a .env file
            self.secrets.add_provider_keys()
        if self._mode not in ("mock", "dry-run"):
            models = (meter.resolve(name, uri) for name, uri in snapshot.models.items())
            meter.require(filter(None, [*models, *meter.overrides.values(), settings.judge]))
        toolbox = Toolbox(
            snapshot.workspace,
            snapshot.entry.parent,
            mode=self._mode,
            stand_ins=settings.tools,
            allow=settings.allow,
            recordings=self.store.recordings,
            refresh=self.options.refresh,
            secrets=self.secrets,
            hidden=[self.store.folder],
            recorder=self._recorder,
        )
        self._recorder = toolbox.outside.recorder  # every variant meets the same world
        runner = await open_runner(snapshot, settings, meter, toolbox, stack)
        return cluster.serve(snapshot, settings, meter, toolbox, rehearser=runner) if cluster else runner

    def _overrides(self, snapshot: Snapshot) -> dict[str | None, str]:
        """The command line wins over ctxopt.yaml."""
        given = self.options.models
        overrides = given if None in given else self.settings.models | given
        for name in overrides:
            if name is not None and snapshot.interpreted and name not in snapshot.models:
                names = ", ".join(snapshot.models) or "none"
                raise InputError(
                    f"The agent imports no model called {name!r} to replace. Its models: {names}."
                )
        return overrides


@asynccontextmanager
async def open_session(
    snapshot: Snapshot,
    settings: Settings,
    options: Options,
    *,
    kind: str | None = None,
    identity: Json = None,
    mode: Mode = "isolated",
) -> AsyncIterator[Session]:
    """With a `kind`, the session is a run: the same agent, models and `identity` resume it."""
    session = Session(snapshot, settings, options, mode)
    async with AsyncExitStack() as stack:
        await session.open(stack, kind, identity)
        try:
            yield session
        except CtxoptError as error:  # its text may go to a CI log
            error.args = (session.secrets.mask(str(error)),)
            raise
