"""Describes the public surfaces as plain data, and says what a later description has lost."""

import inspect
from enum import EnumType
from importlib import import_module
from pathlib import PurePath
from typing import get_args, get_origin

import pytest
import typer

import ctxopt
from ctxopt import bandit
from ctxopt.cli.main import app

MODULES = ("ctxopt", "ctxopt.bandit")
BUILT_BY_CALLERS = ("Arm", "Bandit")  # the other classes are only returned or raised
# No sentence is among these: wording is free to change.
RESULT_KEYS = {
    *("run", "verdict", "baseline", "best", "selection", "diff", "text", "stopped", "on_holdout"),
    *("score", "cases", "passed", "errors", "unrun", "tokens", "prompt_tokens", "usd", "seconds"),
    *("baseline_result", "best_result", "before", "after", "comparison", "gain", "wins", "losses", "ties"),
    *("outcomes", "id", "repeat", "operation", "against", "compare", "changes", "models", "versions"),
}
WHOLE_KEYS = ("result", "baseline", "best", "selection", "models", "versions")


def result(document):
    """What a replay must give again."""
    if isinstance(document, list):
        return [result(item) for item in document]
    if not isinstance(document, dict):
        return document
    kept = {key: result(value) for key, value in document.items() if key in RESULT_KEYS}
    kept |= {key: document[key] for key in WHOLE_KEYS if key in document}
    return kept | ({"failed": bool(document["failure"])} if "failure" in document else {})


def changes(old, new, path=""):
    """Where `new` lacks or changes a value of `old`. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        gone = [f"{path}.{key} is gone" for key in old if key not in new]
        return gone + [c for key in old if key in new for c in changes(old[key], new[key], f"{path}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [c for n, item in enumerate(old) for c in changes(item, new[n], f"{path}[{n}]")]
    same = new == (pytest.approx(old) if isinstance(old, float) else old)
    return (
        [] if same and isinstance(old, bool) == isinstance(new, bool) else [f"{path}: {old!r} is now {new!r}"]
    )


def shape(value):
    """Each path in a document or an object, with the types found there."""
    found = {}
    for path, name in _typed(value, "$"):
        found.setdefault(path, set()).add(name)
    return {path: " ".join(sorted(names)) for path, names in found.items()}


def _typed(value, path):
    plain = (type(None), bool, int, float, str, list, tuple, dict)
    kind = next((kind for kind in plain if isinstance(value, kind)), object)
    yield path, "null" if value is None else kind.__name__
    if kind is object:
        value = {name: getattr(value, name) for name in dir(value) if not name.startswith("_")}
    if kind in (dict, object):
        for key, item in value.items():
            if not callable(item):
                yield from _typed(item, f"{path}.{key}")
    elif kind in (list, tuple):
        for item in value:
            yield from _typed(item, f"{path}[]")


def shape_changes(old, new):
    lost = []
    for path, names in old.items():
        was, now = set(names.split()), set(new.get(path, "").split())
        if not now:
            # A list of sentences may come out empty. One of objects may not, or its keys would go unchecked.
            if not (path.endswith("[]") and names == "str"):
                lost.append(f"{path} is gone")
        elif was != {"null"} and not now <= was | ({"int"} if "float" in was else set()):
            lost.append(f"{path}: {names} is now {new[path]}")
    return lost


def command_line():
    """Each command's parameters. A flag goes by each of its spellings, and an argument by its place."""
    return dict(_commands(typer.main.get_command(app), "ctxopt"))


def _commands(command, name, parent=None):
    context = typer.Context(command, parent, **command.context_settings)
    parameters, places = {}, 0
    for parameter in command.get_params(context):
        if parameter.param_type_name == "argument":
            places += 1
            spellings = [f"argument {places}"]
        else:
            spellings = [*parameter.opts, *parameter.secondary_opts]
        kind = parameter.type_descriptor.annotation
        [kind] = get_args(kind) if get_origin(kind) is list else [kind]
        about = {
            "type": "choice" if isinstance(kind, EnumType) else kind.__name__,
            "many": parameter.multiple or parameter.nargs != 1,
            **({"required": True} if parameter.required else {"default": _plain(parameter.default)}),
        }
        if isinstance(kind, EnumType):
            about["choices"] = {choice.value: True for choice in kind}
        parameters |= dict.fromkeys(spellings, about)
    yield name, parameters
    for word in command.list_commands(context) if hasattr(command, "list_commands") else ():
        yield from _commands(command.get_command(context, word), f"{name} {word}", context)


def signatures():
    """The parameters of each public function and method."""
    found = {}
    for module in map(import_module, MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            called = not inspect.isclass(value) or name in BUILT_BY_CALLERS
            found[path] = _parameters(value) if called else {}
            for method, function in inspect.getmembers(value, inspect.isfunction):
                if not method.startswith("_") or method in ("__enter__", "__exit__"):
                    found[f"{path}.{method}"] = {} if method.startswith("_") else _parameters(function)
    return found


def _parameters(function):
    found = {}
    for place, p in enumerate(p for p in inspect.signature(function).parameters.values() if p.name != "self"):
        if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            found["*" if p.kind == p.VAR_POSITIONAL else "**"] = {}
            continue
        about = {"required": True} if p.default is p.empty else {"default": _plain(p.default)}
        about |= {} if p.kind == p.KEYWORD_ONLY else {"place": place}
        found[p.name] = about | ({} if p.kind == p.POSITIONAL_ONLY else {"keyword": True})
    return found


def _plain(default):
    if isinstance(default, tuple):
        return list(default)
    return str(default) if isinstance(default, PurePath) else default


def call_changes(old, new):
    """What would break a call that used to work, of a command or of a function."""
    lost = []
    for name, parameters in old.items():
        if name not in new:
            lost.append(f"{name} is gone")
            continue
        required = {key for key, about in parameters.items() if about.get("required")}
        lost += [
            f"{name}.{key} is now required"
            for key, about in new[name].items()
            if about.get("required") and key not in required
        ]
        # What was required may gain a default.
        kept = {key: {k: v for k, v in about.items() if k != "required"} for key, about in parameters.items()}
        lost += changes(kept, new[name], name)
    return lost


def returned():
    """What the Python API returns in an unpacked project."""
    searched = ctxopt.search("shop.as", "orders.jsonl")
    evaluated = ctxopt.evaluate("shop.as", "few.jsonl", select={"evidence": "record"})
    sites = ctxopt.sites("shop.as")
    tables = {f"search {table}": searched.to_pandas(table) for table in ("cases", "effects", "trials")}
    tables |= {"evaluate": evaluated.to_pandas(), "sites": sites.to_pandas()}
    arms = bandit.tool_arms([{"name": "search"}])
    with bandit.Bandit("bandit.db", seed=0) as learner:
        turn = learner.select()
        return {
            "search": searched,
            "search to_dict": searched.to_dict(),
            "evaluate": evaluated,
            "evaluate to_dict": evaluated.to_dict(),
            "sites": sites,
            "flatten": ctxopt.flatten("shop.as"),
            "to_pandas": {name: table.to_dict("list") for name, table in tables.items()},
            "Bandit": learner,
            "select": turn,
            "observe": learner.observe(turn, used=turn.arms, reward=1.0),
            "observe_log": learner.observe_log("turns.jsonl"),
            "status": learner.status(),
            "tool_arms": arms,
            "folder_arms": bandit.folder_arms(".", "rules.txt"),
            "memory_arms": bandit.memory_arms({"name": "Ada"}),
            "used_arms": bandit.used_arms(arms, "", ["search"]),
        }
