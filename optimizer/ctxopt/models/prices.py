"""What a call costs, from the user's prices or the list that ships with genai-prices."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from ctxopt.models.address import Model
from ctxopt.models.formats import vendors
from ctxopt.models.formats.base import Usage


class Rates(NamedTuple):
    """Dollars a token."""

    prompt: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float


class Prices:
    def __init__(self, given: Mapping[str, tuple[float, float]]) -> None:
        self._given = given

    def given(self, model: Model) -> tuple[float, float] | None:
        names = (model.uri, model.name, *(name for _, name in model.readings))
        return next(filter(None, map(self._given.get, names)), None)

    def rates(
        self, model: Model, prompt_tokens: int = 0, tier: str = "", served: str | None = None
    ) -> Rates | None:
        """None if the price is unknown. Some models charge more for a long prompt."""
        if given := self.given(model):
            prompt, output = (dollars / 1e6 for dollars in given)
            return Rates(prompt, output, prompt, prompt, prompt)
        if model.embedded or (model.provider.own_server and not model.name.endswith(vendors.CLOUD_SUFFIXES)):
            return Rates(0.0, 0.0, 0.0, 0.0, 0.0)
        readings = [(model.base, served)] if served and model.provider.deployments else []
        size = prompt_tokens // 4000 * 4000 + 2000
        for base, name in (*readings, *(model.readings or [(model.base, model.name)])):
            if rates := _listed(base, name, model.provider.price_list, size, tier):
                return rates
        return None

    def cost(self, model: Model, usage: Usage, served: str | None = None) -> float | None:
        """`served` is the model that the reply names."""
        rates = self.rates(model, usage.prompt_tokens, usage.tier, served)
        if rates is None:
            return None
        read, written = usage.cache_read_tokens, usage.cache_write_tokens
        for_an_hour = min(written, usage.cache_write_1h_tokens)
        return (
            max(0, usage.prompt_tokens - read - written) * rates.prompt
            + usage.output_tokens * rates.output
            + read * rates.cache_read
            + (written - for_an_hour) * rates.cache_write
            + for_an_hour * rates.cache_write_1h
        )

    def worst_case(self, model: Model, body: bytes, output_tokens: int) -> float:
        """A token is at least a byte. A cheaper tier that is asked for may not be granted."""
        written = len(body) if vendors.ASKS_CACHE in body else 0
        for_an_hour = written if written and re.search(vendors.ASKS_CACHE_1H, body) else 0
        tiers = {"", *(b"=".join(found).decode() for found in re.findall(vendors.ASKS_TIER, body)[:4])}
        usages = (Usage(len(body), output_tokens, 0, written, for_an_hour, tier) for tier in tiers)
        return max(self.cost(model, usage) or 0.0 for usage in usages)


@cache
def _listed(base: str, name: str, price_list: str | None, size: int, tier: str) -> Rates | None:
    from genai_prices import Usage, calc_price

    plain = Usage(input_tokens=size, output_tokens=1000)
    setting, _, value = tier.partition("=")
    context = {setting: value} if tier else None
    found = None
    with suppress(LookupError):
        try:
            found = calc_price(plain, name, provider_api_url=base, price_context=context)
        except (
            LookupError
        ):  # an unknown address is taken for a proxy of the provider, or of the model's maker
            found = calc_price(plain, name, provider_id=price_list, price_context=context)
    if found is None:
        return None
    kinds = (["cache_read_tokens"], ["cache_write_tokens"], ["cache_write_tokens", "cache_write_1h_tokens"])
    usages = (Usage(input_tokens=size, **dict.fromkeys(names, size)) for names in kinds)
    cached = (float(found.model_price.calc_price(usage)["input_price"]) / size for usage in usages)
    return Rates(float(found.input_price) / size, float(found.output_price) / 1000, *cached)
