"""`similar`: how near the result's embedding is to that of a text."""

import math
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeAlias

from ctxopt.core.case import Check
from ctxopt.core.errors import AgentFailure, OutsideError
from ctxopt.suite.checks.matching import Grade, whether

THRESHOLD = 0.75
METRICS = ("cosine", "dot", "euclidean")

Embed: TypeAlias = Callable[[str, Sequence[str]], Awaitable[list[list[float]]]]  # a model's URI, and texts


async def grade(text: str, check: Check, embed: Embed) -> Grade:
    """Against the nearest of the check's texts."""
    if not text.strip():  # which a provider would refuse
        return whether(False, "it is empty")
    own, *others = await vectors(check, [text, *check.value], embed)
    threshold = THRESHOLD if check.threshold is None else check.threshold
    if check.config["metric"] == "euclidean":
        distance = min(math.dist(own, other) for other in others)
        return Grade(1 / (1 + distance), distance <= threshold + 1e-9, f"the distance is {distance:.2f}")
    best = max(_product(own, other, is_cosine=check.config["metric"] == "cosine") for other in others)
    return Grade(min(1.0, max(0.0, best)), best >= threshold - 1e-9, f"the similarity is {best:z.2f}")


async def vectors(check: Check, texts: Sequence[str], embed: Embed) -> list[list[float]]:
    model = check.config["embedder"]
    try:
        found = await embed(model, texts)
    except (AgentFailure, OutsideError) as error:
        raise OutsideError(f"the embedding model {model} failed: {error}") from None
    if len(set(map(len, found))) > 1:
        raise OutsideError(f"{model} gave embeddings of different lengths. --fresh asks for them again.")
    return found


def _product(one: list[float], other: list[float], *, is_cosine: bool) -> float:
    lengths = math.hypot(*one) * math.hypot(*other) if is_cosine else 1
    return sum(a * b for a, b in zip(one, other, strict=True)) / (lengths or 1)
