"""The settled policy as files: a YAML list of arms for each kind, or the markers of an agent's sites."""

import math
from pathlib import Path
from statistics import NormalDist

import yaml

from ctxopt.bandit.arms import BanditError
from ctxopt.bandit.status import ArmStatus, KindStatus, Status
from ctxopt.core.files import shown
from ctxopt.core.selection import choose
from ctxopt.core.site_names import find_site
from ctxopt_parser.sites import Site

FORMAT = 1
SURE = 0.95  # the probability of being better at which a marker moves

_HEAD = """\
# Written by `ctxopt bandit apply`: the arms to show for each kind of interaction.
# For a kind that is not listed, show `default`.
"""


def policy_text(status: Status) -> str:
    """It holds no counts, so that it changes only when the policy does."""
    policy = {
        "bandit_policy": FORMAT,
        "budget": status.budget,
        "default": list(status.overall.policy),
        "kinds": {name: list(kind.policy) for name, kind in status.kinds.items() if kind.evidence},
    }
    return _HEAD + yaml.safe_dump(policy, sort_keys=False, allow_unicode=True)


def replaceable(path: Path, content: bytes) -> str:
    """The text of a file that `apply` is about to replace. Refuses one that is not a policy."""
    try:
        text = content.decode()
        old = yaml.safe_load(text) if text.strip() else {"bandit_policy": FORMAT}
    except (ValueError, yaml.YAMLError, RecursionError):
        old = None
    version = old.get("bandit_policy") if isinstance(old, dict) else None
    if not isinstance(version, int):
        raise BanditError(f"{shown(path)} is not a bandit's policy, so it was left alone. Name another file.")
    if version > FORMAT:
        raise BanditError(
            f"{shown(path)} is in the newer policy format {version}, and this ctxopt writes format {FORMAT}. "
            "Upgrade ctxopt."
        )
    return text


def settled_picks(
    kind: KindStatus, sites: tuple[Site, ...], *, accept: bool
) -> tuple[dict[str, str], list[str]]:
    """The selection that the policy names, and why any of its picks was not taken."""
    arms = {}
    for arm in kind.arms:
        if arm.id.startswith("site:"):
            wanted, _, name = arm.id.removeprefix("site:").rpartition("=")
            if find_site(sites, wanted).is_subset:
                raise BanditError(
                    f"{arm.id} names a `some_of` site, and an arm stands for one pick among rivals. "
                    "Set the subset with `ctxopt select`."
                )
            choose(sites, {wanted: name})  # refuses a name that the source does not have
            arms[find_site(sites, wanted), name] = arm
    if not arms:
        raise BanditError("No arm names a site. Write such an arm's id as site:SITE=CANDIDATE.")
    picks, doubts = {}, []
    for (site, name), arm in arms.items():
        if arm.id not in kind.policy or name == site.pick:
            continue
        marked = arms.get((site, site.pick))
        if accept or arm.required:
            picks[site.id] = name
        elif not marked or not marked.pulls:
            doubts.append(f"{arm.id} was never compared with {site.pick}, the candidate now selected.")
        elif (chance := _chance_better(arm, marked)) < SURE:
            doubts.append(f"{arm.id} is only {chance:.0%} likely to be better than {site.pick}.")
        else:
            picks[site.id] = name
    return choose(sites, picks), doubts


def _chance_better(arm: ArmStatus, rival: ArmStatus) -> float:
    return NormalDist().cdf((arm.value - rival.value) / math.hypot(arm.value_error, rival.value_error))
