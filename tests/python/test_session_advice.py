"""What a session says about common mistakes, and about outputs that a model declares badly."""

import math

import numpy as np
import pytest

import ferrule
from graphs import assert_same, model, random

ADD = model("g (float[n,3] a, float[n,3] b) => (float[n,3] y) { y = Add(a, b) }")
FEEDS = {"a": random(2, 3), "b": random(2, 3, seed=1)}


def test_inputs_that_disagree_on_a_name_are_blamed_only_for_a_failure():
    session = ferrule.Session(ADD)
    assert session.run({"a": random(2, 3), "b": random(1, 3)})["y"].shape == (2, 3)
    feeds = {"a": random(2, 3), "b": random(4, 3)}
    words = r"disagree on the dimension 'n': it is 2 in 'a' \(axis 0\), 4 in 'b' \(axis 0\)"
    with pytest.raises(ferrule.Error, match=words):
        session.run(feeds)
    with pytest.raises(ferrule.Error, match=words):
        session.run_into(feeds, {"y": random(2, 3)})
    with pytest.raises(ferrule.Error) as raised:
        session.run_into(FEEDS, {"y": random(5, 3)})
    assert "disagree" not in str(raised.value)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((None, FEEDS), "inputs come first"),
        ((["y"], FEEDS), "inputs come first"),
        ((FEEDS, "y"), r"Write run\(inputs, \['y'\]\)"),
        ((FEEDS, {"y": random(2, 3)}), "run_into"),
        ((FEEDS, [0]), "a list of names"),
        ((None,), "dict of input names"),
    ],
)
def test_a_wrong_call_of_run_gets_advice(arguments, words):
    with pytest.raises(TypeError, match=words):
        ferrule.Session(ADD).run(*arguments)


@pytest.mark.parametrize("outputs", [None, [], ("y",)])
def test_no_names_stand_for_all_outputs(outputs):
    assert list(ferrule.Session(ADD).run(FEEDS, outputs)) == ["y"]


def test_an_unknown_provider_lists_the_names():
    with pytest.raises(ferrule.Error, match=r"The names are: cpu\b"):
        ferrule.Session(ADD, providers=ferrule.Require("abacus"))


def test_a_size_from_an_override_is_named_as_such():
    session = ferrule.Session(ADD, dimension_overrides={"n": 1})
    with pytest.raises(ferrule.Error, match="Dimension 0 is 'n', which dimension_overrides fixes to 1"):
        session.run(FEEDS)
    with pytest.raises(ferrule.Error, match=r"that shape\.$"):
        session.run({"a": random(1, 4)})


@pytest.mark.parametrize(("name", "words"), [("a", "Give it a value"), ("b", "Leave it out")])
def test_none_for_an_input_that_is_not_optional(name, words):
    data = model("g (float[2,3] a, float[2,3] b) => (y) { y = Add(a, b) }", {"b": random(2, 3)})
    with pytest.raises(ferrule.Error, match=f"not optional.\n{words}"):
        ferrule.Session(data).run({**FEEDS, name: None})


def through(declared, value):
    return ferrule.Session(model(f"g ({declared} x) => ({declared} x) {{}}")).run({"x": value})["x"]


@pytest.mark.parametrize(
    ("declared", "value"),
    [("float[1,2]", [[0, 1e300]]), ("float", -(2**128)), ("float16", 65520), ("complex64", 1e39j)],
)
def test_a_python_number_does_not_overflow_to_infinity(declared, value):
    with pytest.raises(ferrule.Error, match=r"input 'x' holds .*, which is too large"):
        through(declared, value)


def test_the_largest_numbers_and_infinity_itself_pass():
    values = [3.4028235e38, -math.inf, math.nan, -1, 1e-300]
    assert_same(through("float[5]", values), np.float32(values), 0)
    assert through("float16", 65519.9) == 65504
    with pytest.raises(ferrule.Error, match="too large"):
        through("float", 10**400)


def spell(declared):
    if declared.kind == "tensor":
        return f"{declared.dtype}{declared.shape and list(declared.shape)}"
    return f"{declared.kind}<{'' if declared.dtype is None else f'{declared.dtype},'}{spell(declared.item)}>"


@pytest.mark.parametrize(
    ("declared", "body", "reported", "value"),
    [
        ("", "y = SequenceConstruct(x)", "sequence<float32[2]>", [np.float32([1, 2])]),
        ("int64[7]", "y = SequenceConstruct(x)", "sequence<float32[2]>", [np.float32([1, 2])]),
        ("seq(int64[7])", "y = SequenceConstruct(x)", "sequence<float32[2]>", [np.float32([1, 2])]),
        ("seq(int64[k])", "y = SequenceEmpty()", "sequence<float32['k']>", []),
        ("seq(float[2])", "y = Neg(x)", "float32[2]", np.float32([-1, -2])),
        ("float[2]", "y = Optional(x)", "optional<float32[2]>", np.float32([1, 2])),
        ("", "y = Optional<type = seq(int64[])>()", "optional<sequence<int64None>>", None),
        ("map(string, int64)", "y = Identity(m)", "map<int64,float32()>", {3: 0.5}),
    ],
)
def test_an_output_is_reported_and_returned_as_what_it_is(declared, body, reported, value):
    session = ferrule.Session(model(f"g (float[2] x, map(int64, float) m) => ({declared} y) {{ {body} }}"))
    (output,) = session.info.outputs
    assert (output.name, spell(output)) == ("y", reported)
    assert output.item is None or output.shape is None
    x = np.float32([1, 2])
    y = session.run({"x": x, "m": {3: 0.5}})["y"]
    x.fill(0)
    assert repr(y) == repr(value)


def test_container_outputs_share_no_arrays():
    data = model("g (float[2] x) => (y, z) { y = SequenceConstruct(x) z = Identity(y) }")
    outputs = ferrule.Session(data).run({"x": [1, 2]})
    assert not np.shares_memory(outputs["y"][0], outputs["z"][0])
