"""Flags, JSON keys and the Python API may grow. Nothing that was released may go or change."""

import pytest

import ctxopt
from ctxopt.bandit import Bandit, BanditError
from released import describing
from released.describing import call_changes, shape, shape_changes
from released.opening import each, each_release, run


@each_release
def test_commands_keep_their_flags_and_arguments(old):
    assert call_changes(old.read("flags"), describing.command_line()) == []


@each("documents")
def test_a_document_keeps_its_keys_and_types(old, name):
    was = old.read("documents")[name]
    assert shape_changes(was["shape"], shape(run(was["command"]))) == []


@each_release
def test_the_python_api_keeps_its_names_and_signatures(old):
    assert call_changes(old.read("signatures"), describing.signatures()) == []


@each_release
def test_the_python_api_returns_the_same_attributes_and_columns(old):
    assert shape_changes(old.read("returned"), shape(describing.returned())) == []


@each_release
def test_the_python_api_raises_the_same_errors(old):
    with pytest.raises(ctxopt.CtxoptError):
        ctxopt.evaluate("missing.as", "few.jsonl")
    with pytest.raises(BanditError):
        Bandit("missing.db")
    assert issubclass(BanditError, ctxopt.CtxoptError)


DOCUMENT = {"count": 1, "usd": None, "rows": [{"score": 0.5}], "notes": ["A sentence."]}


@pytest.mark.parametrize(
    ("change", "allowed"),
    [
        ({"more": 1, "usd": 0.1, "rows": [{"score": 1, "more": 1}], "notes": []}, True),
        ({"count": "1"}, False),
        ({"count": None}, False),
        ({"count": True}, False),
        ({"rows": [{"mark": 0.5}]}, False),
        ({"rows": []}, False),
    ],
)
def test_a_shape_may_only_grow(change, allowed):
    assert (shape_changes(shape(DOCUMENT), shape(DOCUMENT | change)) == []) == allowed


CALL = {"agent": {"required": True}, "seed": {"default": 0}}


@pytest.mark.parametrize(
    ("now", "allowed"),
    [
        (CALL | {"agent": {"default": None}, "more": {"default": 1}}, True),
        (CALL | {"more": {"required": True}}, False),
        (CALL | {"seed": {"default": 1}}, False),
        (CALL | {"seed": {"default": False}}, False),
        ({"agent": CALL["agent"]}, False),
    ],
)
def test_a_call_may_only_grow(now, allowed):
    assert (call_changes({"search": CALL}, {"search": now, "other": {}}) == []) == allowed
