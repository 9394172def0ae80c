"""Wording that messages and reports share."""

import math

_MOST_DIGITS = 15


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def large_number(number: int) -> str:
    return f"{number:,}" if number < 10**_MOST_DIGITS else f"about 10^{math.log10(number):.0f}"
