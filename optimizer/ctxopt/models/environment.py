"""Providers' addresses and keys, from the environment or `.env`, for agents, the judge and the playbook."""

import math
import os
import re
from collections.abc import Iterable, Mapping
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
        self._file = _read_dotenv(Path(".env"))

    def addresses(self) -> dict[str, str]:
        """The variables that say where the providers are."""
        return {n: v for p in self.by_name.values() for n, v in self._given(p.addresses).items()}

    def keys(self, *providers: Provider) -> dict[str, str]:
        """By variable; those of every provider, if none is named."""
        chosen = providers or self.by_name.values()
        return {n: v for p in chosen for n, v in self._given(dict(p.keys)).items()}

    def has_address(self, provider: Provider) -> bool:
        return bool(provider.default or self._given(provider.addresses))

    def base(self, provider: Provider) -> str:
        """Without a trailing slash."""
        return _base(provider, self._given(provider.addresses))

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
            raise InputError(
                f"{uri} needs a key. Set {' or '.join(dict(provider.keys))}, in the environment or in .env "
                "(to any text, for a server that checks none), or choose another model with --model; "
                "local://HuggingFaceTB/SmolLM2-135M-Instruct needs no key."
            )
        variable = variable if variable in given else next(iter(given))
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

    def _given(self, names: Iterable[str]) -> dict[str, str]:
        if found := _set(names, os.environ):
            return found
        return _set(names, self._file)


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


def _read_dotenv(path: Path) -> dict[str, str]:
    """A value with `${NAME}` is left out: expanding it would let the file send any variable to any host."""
    if not path.is_file():
        return {}
    from dotenv import dotenv_values

    try:
        values = dotenv_values(path, interpolate=False, encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    return {name: value for name, value in values.items() if value and "${" not in value}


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
