"""The tools and memory of one command, and the world that each of its runs gets."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, Self, TypeAlias

from ctxopt.core.case import StandIn
from ctxopt.core.errors import AgentFailure, CtxoptError, InputError, OutsideError
from ctxopt.core.files import shown
from ctxopt.core.jsontext import Json, TooLarge, plain
from ctxopt.core.protocols import Recordings
from ctxopt.core.secrets import Secrets
from ctxopt.runtime.tools.call import ToolCall
from ctxopt.runtime.tools.disk import Disk, Overlay, encode
from ctxopt.runtime.tools.files import FileTools
from ctxopt.runtime.tools.memory import IsolatedMemory, Memory
from ctxopt.runtime.tools.memory_files import Shelf
from ctxopt.runtime.tools.mock import mock_memory, mock_tool
from ctxopt.runtime.tools.outside import Outside
from ctxopt.runtime.tools.recorder import Recorder, Transient
from ctxopt.runtime.world import World

Mode: TypeAlias = Literal["live", "isolated", "dry-run", "mock"]


class Toolbox:
    """An async context manager. Connections and servers start on first use and are shared by all runs.

    live: real effects, as in production.
    isolated: each run sees the real files and memory under its own writes, which reach no disk. Outside
        reads are recorded and replayed, and other outside calls are refused unless `allow` names them.
    dry-run: isolated, and `npm:` and `node:` calls give none.
    mock: production's mock tools and memory.

    `hidden` names folders that isolated runs do not see, besides any called `.ctxopt`. `recorder` is
    one to use in place of its own, so as to meet the same world as another toolbox.
    """

    def __init__(
        self,
        workspace: Path,
        memory_root: Path,
        *,
        mode: Mode,
        stand_ins: Sequence[StandIn] = (),
        allow: Sequence[str] = (),
        recordings: Recordings | None = None,
        refresh: bool = False,
        secrets: Secrets,
        hidden: Sequence[Path] = (),
        recorder: Recorder | None = None,
    ) -> None:
        self.workspace = workspace
        self.memory_root = memory_root
        self.mode = mode
        self.secrets = secrets
        self.real_workspace = workspace.resolve()
        self.hidden = [p for p in map(Path.resolve, hidden) if not self.real_workspace.is_relative_to(p)]
        self.shelf = Shelf()
        recorder = None if mode == "live" else recorder or Recorder(recordings, secrets, refresh=refresh)
        self.outside = Outside(workspace, recorder, allow, secrets)
        self._stand_ins = stand_ins

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.outside.close()

    def world(self, stand_ins: Sequence[StandIn] = (), *, offline: bool = False) -> World:
        """For one run. Its stand-ins win over the suite's. Offline, an unrecorded outside call fails."""
        return _Run(self, (stand_ins, self._stand_ins), offline)


class _Run:
    def __init__(self, toolbox: Toolbox, stand_ins: Sequence[Sequence[StandIn]], offline: bool) -> None:
        self._toolbox = toolbox
        self._stand_ins = stand_ins
        self._offline = offline
        self._mocked: list[Json] = []
        if toolbox.mode == "live":
            self._files = FileTools(toolbox.workspace, Disk())
            self._memory = Memory(toolbox.memory_root, toolbox.shelf)
        else:
            overlay = Overlay(toolbox.real_workspace, toolbox.hidden)
            self._files = FileTools(toolbox.workspace, overlay)
            self._memory = IsolatedMemory(toolbox.memory_root, toolbox.shelf, overlay)

    async def call_tool(self, name: str, uri: str, method: str, args: list[Json]) -> Json:
        call = ToolCall(name, uri, method, args)
        with self._reporting(call):
            if stand_in := self._stand_in(call):
                return plain(stand_in.result)
            return mock_tool(call) if self._toolbox.mode == "mock" else await self._make(call)

    async def read_export(self, name: str, uri: str, export: str) -> Json:
        call = ToolCall(name, uri, export, [])
        with self._reporting(call):
            if stand_in := self._stand_in(call):
                return plain(stand_in.result)
            if self._toolbox.mode == "mock":
                return mock_tool(call)
            return None if self._skips_javascript(call) else await self._toolbox.outside.export(call)

    async def call_memory(self, name: str, uri: str, importer: Path, method: str, argument: Json) -> Json:
        call = ToolCall(name, uri, method, [argument])
        with self._reporting(call):
            if stand_in := self._stand_in(call):
                return plain(stand_in.result)
            if self._toolbox.mode == "mock":
                return mock_memory(call, self._mocked)
            return self._memory.call(call, importer)

    def _stand_in(self, call: ToolCall) -> StandIn | None:
        return next(filter(None, map(call.stand_in, self._stand_ins)), None)

    async def _make(self, call: ToolCall) -> Json:
        outside, offline = self._toolbox.outside, self._offline
        match call.scheme:
            case "file":
                return self._files.file(call)
            case "sh":
                return self._files.sh(call)
            case "env":
                return self._variable(call)
            case "http" | "https":
                return await outside.http(call, offline=offline)
            case "mcp":
                return await outside.mcp(call, offline=offline)
            case "host":
                raise InputError(
                    f"{call}: {call.uri} exists only inside the program that embeds AgentScript. In "
                    "ctxopt.yaml, name that program under `runner:`, or stand in for it:\n"
                    f"  tools: {{{call}: RESULT}}"
                )
            case "npm" | "node":
                return (
                    None if self._skips_javascript(call) else await outside.javascript(call, offline=offline)
                )
        raise AgentFailure(
            f"{call}: there is no tool for {call.uri}. The schemes are file, sh, env, http, https, mcp, npm "
            "and node."
        )

    def _variable(self, call: ToolCall) -> Json:
        if call.method != "get":
            raise AgentFailure(f"There is no {call}. An env tool has only get.")
        name = encode(call.text("name")).decode()
        if (value := os.environ.get(name)) is not None:
            self._toolbox.secrets.add(name, value)
        return {"ok": True, "value": value}

    def _skips_javascript(self, call: ToolCall) -> bool:
        self._toolbox.outside.module(call)  # a dry run checks the allow-list too
        return self._toolbox.mode == "dry-run"

    @contextmanager
    def _reporting(self, call: ToolCall) -> Iterator[None]:
        """Only the errors that `World` names get out, and with no secret in their text."""
        mask = self._toolbox.secrets.mask
        try:
            yield
        except OSError as error:
            place = f" {shown(Path(error.filename))}:" if error.filename else ""
            raise AgentFailure(mask(f"{call}:{place} {error.strerror or error}.")) from None
        except TooLarge as error:
            raise AgentFailure(f"{call}: {error}.") from None
        except CtxoptError as error:
            kind = OutsideError if isinstance(error, Transient) else type(error)
            raise kind(mask(str(error))) from None
