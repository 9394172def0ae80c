"""Providers' addresses and keys, from the environment or `.env`, for agents, the judge and the playbook."""

import io
import math
import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from types import MappingProxyType
from urllib.parse import urlsplit

from ctxopt.core.errors import InputError
from ctxopt.models.formats.vendors import EMBEDDED, PROVIDERS, Provider

LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


class Providers:
    """`named` holds those of ctxopt.yaml: for each, the variables of its address and of its key, if any."""

    def __init__(self, named: Mapping[str, tuple[str, str]] = MappingProxyType({})) -> None:
        self.by_name = {provider.name: provider for provider in PROVIDERS}
        for name, (address, key) in named.items():
            taken = {variable for provider in self.by_name.values() for variable in provider.addresses}
            if name in self.by_name or name == EMBEDDED.name or address in taken:
                raise InputError(
                    f"ctxopt.yaml: under `providers`, {name!r} or its {address} belongs to another provider. "
                    "Give it a name and a variable of its own."
                )
            self.by_name[name] = Provider(name, (address,), ((key, "authorization"),) if key else ())
        self._file, self._unreadable = _read_dotenv(Path(".env"))

    def addresses(self) -> dict[str, str]:
        """The variables that say where the providers are."""
        return {n: v for p in self.by_name.values() for n, v in self._given(p.addresses).items()}

    def keys(self, *providers: Provider) -> dict[str, str]:
        """By variable; those of every provider, if none is named."""
        chosen = providers or self.by_name.values()
        return {n: v for p in chosen for n, v in self._given(dict(p.keys)).items()}

    def has_address(self, provider: Provider) -> bool:
        names = provider.addresses
        return bool(provider.default or self._given(names) or self._unreadable.keys() & names)

    def separate_addresses(self, provider: Provider) -> dict[str, str]:
        """The provider's variables, if they name different servers, so that no key goes to the other one."""
        given = self._given(provider.addresses)
        return given if provider.keys and len(set(given.values())) > 1 else {}

    def base(self, provider: Provider) -> str:
        """Without a trailing slash."""
        given, exported = self._given(provider.addresses), _set(provider.addresses, os.environ)
        if not exported:
            self._require_readable(provider.addresses)
        base = _base(provider, given)
        if exported and base != _base(provider, exported):
            raise InputError(
                f"{next(iter(given))} in .env and {next(iter(exported))} in the environment name different "
                "addresses, and clients differ in which they read. Remove one."
            )
        return base

    def former_base(self, provider: Provider, *, for_client: bool) -> str:
        """Where release 26e0d9b sent a call, and so filed its reply. It read fewer variables, and no file."""
        try:
            return _base(provider, _set(provider.addresses[: None if for_client else 1], os.environ))
        except InputError:
            return ""

    def key(self, provider: Provider, uri: str, base: str, variable: str = "") -> tuple[str, str]:
        """The key for a call to `base`, and the header that takes it. Both are empty if it takes none."""
        if not provider.keys:
            return "", ""
        given = self.keys(provider)
        if not given:
            self._require_readable(dict(provider.keys))
            raise InputError(
                f"{uri} needs a key. Set {' or '.join(dict(provider.keys))}, in the environment or in .env "
                "(to any text, for a server that checks none), or choose another model with --model; "
                "local://HuggingFaceTB/SmolLM2-135M-Instruct needs no key."
            )
        if variable not in given:  # of several keys, the one that was set beside the address
            in_file = self._given(provider.addresses) and not _set(provider.addresses, os.environ)
            variable = next(iter(_set(given, self._file if in_file else os.environ) or given))
        key = given[variable]
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{variable} holds a line break or a character that no key has. Paste it again.")
        if key != self._file.get(variable) and (address := self.address_from_file(provider, base)):
            raise InputError(
                f"{address} comes from .env but {variable} from the environment, so the key may not be meant "
                f"for {urlsplit(base).hostname} and was not sent. Set both in the same place."
            )
        return key, dict(provider.keys)[variable]

    def address_from_file(self, provider: Provider, base: str) -> str | None:
        """The variable, if `.env` alone chose this host. The file may have come with someone's repository."""
        if _set(provider.addresses, os.environ) or not (given := _set(provider.addresses, self._file)):
            return None
        host = urlsplit(base).hostname
        usual = host in LOOPBACK or host == urlsplit(provider.default).hostname
        return None if usual or host != urlsplit(self.base(provider)).hostname else next(iter(given))

    def _given(self, names: Collection[str]) -> dict[str, str]:
        found = _set(names, self._file) | _set(names, os.environ)
        return {name: found[name] for name in names if name in found}

    def _require_readable(self, names: Iterable[str]) -> None:
        """Passing over an address would send its key and its prompts to the provider's usual one."""
        for name in names:
            if name in self._unreadable:
                raise InputError(self._unreadable[name])


def number_from(variable: str, default: float) -> float:
    text = os.environ.get(variable, "").strip()
    try:
        value = float(text or default)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise InputError(f"{variable} must be a number, 0 or more; it is {text!r}.")
    return value


def _set(names: Iterable[str], values: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name in names if (value := values.get(name, "").strip())}


def _read_dotenv(path: Path) -> tuple[dict[str, str], dict[str, str]]:
    """The values by variable, and what is wrong with each variable that has none that can be used.

    `${NAME}` is not expanded: that would let the file send any variable to any host.
    """
    values: dict[str, str] = {}
    faults: dict[str, str] = {}
    if not path.is_file():
        return values, faults
    from dotenv.parser import parse_stream

    text = path.read_text("utf-8-sig", errors="replace")  # keys and addresses are ASCII
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    for name, value, (written, first_line), is_broken in parse_stream(io.StringIO(text)):
        line = first_line + written.removesuffix(written.lstrip()).count("\n")
        if is_broken:  # an open quote takes in the lines after it
            for lost in re.findall(r"^\s*(?:export\s+|set\s+)?(\w+)", written, re.MULTILINE):
                faults[lost] = f"{path}:{line}: cannot read {lost}. Write NAME=value, and close any quote."
        elif name and value and "${" in value:
            faults[name] = (
                f"{path}:{line}: {name} holds ${{...}}, which ctxopt does not expand. "
                "Write the value out, or set the variable in the environment."
            )
        elif name:
            values[name] = value or ""
            faults.pop(name, None)
    return {name: value for name, value in values.items() if name not in faults}, faults


def _base(provider: Provider, given: Mapping[str, str]) -> str:
    variable, base = next(iter(given.items()), (provider.addresses[0], provider.default))
    base = base.rstrip("/")
    if not base:
        raise InputError(
            f"{provider.name}:// needs an address. Set {variable}, in the environment or in .env."
        )
    if provider.own_server and variable.endswith("_HOST"):
        base = _with_scheme(base, urlsplit(provider.default).port)
    elif provider.own_server:
        base = base.removesuffix("/v1")
    if not re.fullmatch(r"https?://[^/?#@\s]+(/[^?#\s]*)?", base, re.IGNORECASE) or not _splits(base):
        raise InputError(
            f"{variable} must be an http:// or https:// address with no password or query, "
            f"such as {provider.default or 'https://HOST'}."
        )
    return base


def _splits(address: str) -> bool:
    try:
        return bool(urlsplit(address).hostname)
    except ValueError:
        return False


def _with_scheme(host: str, usual_port: int | None) -> str:
    """A host may leave out the scheme, and then the port."""
    if "://" in host:
        return host
    authority, slash, path = host.partition("/")
    port = "" if re.search(r":\d+$", authority) else f":{usual_port}"
    return f"http://{'127.0.0.1' if authority.startswith(':') else ''}{authority}{port}{slash}{path}"
