"""Reshape, Flatten, Squeeze, Unsqueeze and Identity."""

import ml_dtypes
import numpy as np
import pytest

from graphs import check, model
from one_node import MOVABLE_TYPES, check_node, check_refused, inferred, numbered

# Call, input shape, further arguments, output shape, opset.
VIEWS = [
    ("Reshape(a, b)", (2, 3, 4), [[4, 6]], (4, 6), 25),
    ("Reshape(a, b)", (2, 3, 4), [[0, -1]], (2, 12), 5),
    ("Reshape(a, b)", (2, 3, 4), [[-1, 0, 2, 1]], (4, 3, 2, 1), 25),
    ("Reshape(a, b)", (1, 1), [[]], (), 25),
    ("Reshape(a, b)", (), [[1, -1]], (1, 1), 25),
    ("Reshape(a, b)", (0, 3, 4), [[0, -1]], (0, 12), 25),
    ("Reshape(a, b)", (0, 3, 4), [[-1, 6]], (0, 6), 25),
    ("Reshape<allowzero=1>(a, b)", (0, 3, 4), [[3, 0]], (3, 0), 14),
    ("Reshape<shape=[3,-1]>(a)", (2, 3), [], (3, 2), 4),
    ("Flatten(a)", (2, 3, 4), [], (2, 12), 1),
    ("Flatten<axis=0>(a)", (2, 3, 4), [], (1, 24), 25),
    ("Flatten<axis=3>(a)", (2, 3, 4), [], (24, 1), 25),
    ("Flatten<axis=-1>(a)", (2, 0, 4), [], (0, 4), 25),
    ("Flatten<axis=0>(a)", (), [], (1, 1), 25),
    ("Squeeze(a)", (1, 3, 1, 0), [], (3, 0), 25),
    ("Squeeze(a)", (1, 1), [], (), 7),
    ("Squeeze(a, b)", (1, 3, 1, 1), [[-1, 0]], (3, 1), 13),
    ("Squeeze(a, b)", (1, 3), [[]], (1, 3), 13),
    ("Squeeze<axes=[2]>(a)", (1, 3, 1), [], (1, 3), 11),
    ("Unsqueeze(a, b)", (2, 3), [[3, 0, -1]], (1, 2, 3, 1, 1), 13),
    ("Unsqueeze(a, b)", (), [0], (1,), 25),
    ("Unsqueeze<axes=[1]>(a)", (2, 0), [], (2, 1, 0), 7),
    ("Identity(a)", (), [], (), 25),
    ("Identity(a)", (300, 500), [], (300, 500), 7),
]


@pytest.mark.parametrize(("call", "shape", "arguments", "result", "opset"), VIEWS)
def test_views(call, shape, arguments, result, opset):
    x = numbered(*shape)
    check_node(call, [x, *arguments], x.reshape(result), opset)


@pytest.mark.parametrize("dtype", [*MOVABLE_TYPES, ml_dtypes.int4])
def test_views_take_every_type(dtype):
    x = numbered(3, 1, dtype=dtype)
    check_node("Reshape(a, b)", [x, [-1]], x.reshape(3))


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        ("Reshape(a, b)", [[5, 2]], "it has 6 elements, not 10"),
        ("Reshape(a, b)", [[4, -1]], "6 is not a multiple of 4"),
        ("Reshape(a, b)", [[-1, -1]], "more than one -1"),
        ("Reshape(a, b)", [[-2, -3]], "a size below -1"),
        ("Reshape(a, b)", [[2, 3, 0]], "copies axis 2"),
        ("Reshape(a, b)", [[[2, 3]]], "'shape' must be a list"),
        ("Reshape(a, b)", [np.float32([2, 3])], "must be int32 or int64, not float32"),
        ("Reshape(a, b)", [[2**62, 2**62]], "does not fit in 63 bits"),
        ("Reshape<allowzero=1>(a, b)", [[0, -1]], "both a size of 0 and -1"),
        ("Flatten<axis=3>(a)", [], "axis 3 is out of range"),
        ("Squeeze(a, b)", [[1]], "axis 1 has the size 3"),
        ("Squeeze(a, b)", [[0, 1, 2]], "fewer axes than the 3 to remove"),
        ("Unsqueeze(a, b)", [[1, -3]], "axis 1 is given twice"),
        ("Unsqueeze(a, b)", [[3]], "axis 3 is out of range"),
    ],
)
def test_bad_arguments(call, arguments, message):
    check_refused(call, [numbered(2, 3), *arguments], message)


SPLIT_HEADS = """
    s = Shape(x)
    b = Gather(s, zero)  b1 = Unsqueeze(b, first)
    n = Gather(s, one)   n1 = Unsqueeze(n, first)
    target = Concat<axis=0>(b1, n1, heads)
    y = Reshape(x, target)
"""


@pytest.mark.parametrize(
    ("inputs", "nodes", "weights", "expected"),
    [
        (
            "float[b,n,384] x",
            SPLIT_HEADS,
            {"zero": 0, "one": 1, "first": [0], "heads": [-1, 32]},
            "[b,n,12,32]",
        ),
        ("float[b,n,384] x", "y = Reshape(x, t)", {"t": [-1, 384]}, "[b*n,384]"),
        ("float[b,n,384] x", "y = Reshape(x, t)", {"t": [0, 0, 12, -1]}, "[b,n,12,32]"),
        ("float[b,6] x, int64[3] t", "y = Reshape(x, t)", {}, "[?,?,?]"),
        ("float[b,6] x, int64[1] e", "t = Concat<axis=0>(e, k) y = Reshape(x, t)", {"k": [3]}, "[2*b,3]"),
        ("float[b,6] x, int64[k] t", "y = Reshape(x, t)", {}, "[...]"),
        ("float[] x", "y = Reshape(x, t)", {"t": [-1, 4]}, "[?,4]"),
        ("float[b,3,n] x", "y = Flatten(x)", {}, "[b,3*n]"),
        ("float[b,1] x", "y = Squeeze(x)", {}, "[...]"),
        ("float[b,1] x, int64[1] axes", "y = Squeeze(x, axes)", {}, "[?]"),
        ("float[b,n] x", "y = Unsqueeze(x, axes)", {"axes": [1, 2]}, "[b,1,1,n]"),
    ],
)
def test_symbolic_shapes(inputs, nodes, weights, expected):
    assert inferred(inputs, nodes, **weights) == "float32" + expected


def test_computed_entry_may_turn_out_to_be_minus_one():
    graph = """g (float[6] x, float[n] other) => (int64[2] y) <int64[1] two = {2}> {
        n = Shape(other)  entry = Sub(n, two)  target = Concat<axis=0>(entry, two)
        reshaped = Reshape(x, target)
        y = Shape(reshaped)
    }"""
    for size in (1, 5):
        check(model(graph), {"x": numbered(6), "other": numbered(size)}, [np.int64([3, 2])])
