"""Model URIs. Those of the reference runtime's schemes are read as it reads them."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from ctxopt.core.errors import InputError
from ctxopt.models.environment import Providers
from ctxopt.models.formats.vendors import EMBEDDED, EXAMPLE_URIS, Provider


@dataclass(frozen=True, slots=True)
class Model:
    uri: str
    provider: Provider
    base: str  # URL without a trailing slash; empty for the embedded model
    name: str
    # Where a URI or a variable can be read in two ways: each base and name, the likelier first.
    readings: tuple[tuple[str, str], ...] = field(default=(), compare=False)
    former_base: str = field(default="", compare=False)  # see `Providers.former_base`
    names_host: bool = field(default=False, compare=False)

    @property
    def embedded(self) -> bool:
        return self.provider.name == EMBEDDED.name


def parse_uri(uri: str, providers: Providers | None = None) -> Model:
    providers = providers or Providers()
    scheme, found, rest = uri.strip().partition("://")
    scheme = scheme.lower()
    provider = EMBEDDED if scheme == EMBEDDED.name else providers.by_name.get(scheme)
    if not found or provider is None or not uri.strip().isprintable():
        raise InputError(
            f"{uri!r} is not a model URI that ctxopt knows. Write it like {EXAMPLE_URIS}. The schemes are "
            f"{', '.join(providers.by_name)}; `providers` in ctxopt.yaml adds more."
        )
    if not rest.strip("/"):
        raise InputError(f"{uri!r} names no model. Write it like {EXAMPLE_URIS}.")
    if provider is EMBEDDED:
        return Model(uri, provider, "", rest)
    if not provider.in_reference:
        base = re.sub(f"{provider.path_in_address}$", "", providers.base(provider))
        return Model(uri, provider, base, unquote(rest.strip("/")))
    try:
        parts = urlsplit(uri.strip())
        port = parts.port
    except ValueError:
        raise InputError(
            f"{uri!r} is not a valid URL. A name with a colon needs three slashes: {scheme}:///{rest}."
        ) from None
    if parts.password is not None:
        raise InputError(f"A model URI must not hold a password. Put the key in {scheme.upper()}_API_KEY.")
    host, path = parts.netloc.rpartition("@")[2], parts.path.strip("/")
    if host and path:
        return _at_host(uri, provider, host, path, parts.hostname in ("localhost", "127.0.0.1"))
    if port is not None or not (host or path):
        raise InputError(
            f"{uri!r} names no model. Write {scheme}://HOST:PORT/NAME for a server, or "
            f"{scheme}:///{rest} if the colon is part of the name."
        )
    base, name = providers.base(provider), unquote(host or path)
    readings = () if base.endswith(provider.sdk_adds) else ((base + provider.sdk_adds, name), (base, name))
    return Model(uri, provider, base, name, readings, providers.former_base(provider, for_client=False))


def _at_host(uri: str, provider: Provider, host: str, path: str, loopback: bool) -> Model:
    if provider.own_server:
        return Model(uri, provider, f"http://{host}", unquote(path), names_host=True)
    folder, _, name = path.rpartition("/")
    root = f"{'http' if loopback else 'https'}://{host}/"
    usual = (root + folder).rstrip("/"), unquote(name)
    readings: tuple[tuple[str, str], ...] = ()
    if split := re.fullmatch(r"((?:.*?/)?v1)/(.+/.+)", path):  # the name may hold a slash
        other = root + split[1], unquote(split[2])
        readings = (other, usual) if split[2].count("/") == 1 else (usual, other)
    return Model(uri, provider, *usual, readings, names_host=True)
