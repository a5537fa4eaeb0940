"""Transpose, Concat, Split, Slice, Expand, Tile and Pad."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphs import check, model
from one_node import (
    INT64_MAX,
    INT64_MIN,
    MOVABLE_TYPES,
    check_node,
    check_refused,
    inferred,
    numbered,
)

seeded = settings(max_examples=100, derandomize=True, deadline=None, database=None)


def shapes(smallest, largest):
    return st.lists(st.integers(smallest, largest), min_size=1, max_size=4)


def transpose(permutation):
    return f"Transpose<perm={list(permutation)}>(a)"


@pytest.mark.parametrize("dtype", MOVABLE_TYPES)
@pytest.mark.parametrize(
    ("shape", "permutation"),
    [
        ((67, 131), (1, 0)),
        ((2, 2, 9, 11), (0, 2, 3, 1)),
        ((2, 3, 37, 41), (0, 2, 3, 1)),
        ((2, 4, 9, 11), (0, 2, 3, 1)),
        ((2, 9, 11, 2), (0, 3, 1, 2)),
        ((2, 37, 41, 3), (0, 3, 1, 2)),
        ((2, 9, 11, 4), (0, 3, 1, 2)),
        ((3, 5, 70), (2, 1, 0)),
        ((2, 7, 3, 16), (0, 2, 1, 3)),
        ((150, 2, 3), (0, 2, 1)),
    ],
)
def test_transpose(shape, permutation, dtype):
    x = numbered(*shape, dtype=dtype)
    check_node(transpose(permutation), [x], x.transpose(permutation))


@pytest.mark.parametrize("shape", [(), (5,), (1, 1), (2, 0, 3), (2, 3, 4)])
def test_transpose_reverses_by_default(shape):
    x = numbered(*shape)
    check_node("Transpose(a)", [x], x.T, opset=7)


@seeded
@given(shapes(1, 13), st.data())
def test_any_transpose(shape, data):
    x = numbered(*shape)
    permutation = data.draw(st.permutations(range(x.ndim)))
    check_node(transpose(permutation), [x], x.transpose(permutation))


@pytest.mark.parametrize("dtype", MOVABLE_TYPES)
@pytest.mark.parametrize(
    ("shape", "axis", "sizes"),
    [((6,), 0, [1, 0, 5]), ((3, 25, 2), 1, [20, 4, 1]), ((140, 3), -1, [1, 1, 1]), ((0, 4), 1, [1, 2, 1])],
)
def test_concat_and_split(shape, axis, sizes, dtype):
    whole = numbered(*shape, dtype=dtype)
    parts = np.split(whole, np.cumsum(sizes)[:-1], axis)
    check_node(f"Concat<axis={axis}>(a, b, c)", parts, whole)
    check_node(f"Split<axis={axis}>(a, b)", [whole, sizes], parts)


@pytest.mark.parametrize(
    ("call", "size", "cuts", "opset"),
    [
        ("Split(a)", 6, [2, 4], 2),
        ("Split<split=[1,5]>(a)", 6, [1], 11),
        ("Split(a)", 6, [3], 13),
        ("Split<num_outputs=3>(a)", 7, [3, 6], 18),
        ("Split<num_outputs=3>(a)", 4, [2, 4], 18),
        ("Split<num_outputs=1>(a)", 4, [], 18),
    ],
)
def test_split_forms(call, size, cuts, opset):
    x = numbered(size, 2)
    check_node(call, [x], np.split(x, cuts), opset)


@pytest.mark.parametrize(
    ("call", "arguments", "index", "opset"),
    [
        ("Slice<starts=[1],ends=[1000]>(a)", [], np.s_[1:], 7),
        ("Slice<starts=[-2,0],ends=[-1,2],axes=[1,0]>(a)", [], np.s_[:2, -2:-1], 9),
        ("Slice(a, b, c)", [[1, 2], [3, INT64_MAX]], np.s_[1:3, 2:], 10),
        ("Slice(a, b, c, d)", [np.int32([1]), np.int32([4]), np.int32([-1])], np.s_[:, 1:4], 11),
        ("Slice(a, b, c, , d)", [[-1], [INT64_MIN], [-1]], np.s_[::-1], 13),
        ("Slice(a, b, c, , d)", [[INT64_MAX], [INT64_MIN], [INT64_MIN]], np.s_[-1:], 13),
        ("Slice(a, b, c, , d)", [[INT64_MIN], [INT64_MAX], [INT64_MAX]], np.s_[:1], 13),
        ("Slice(a, b, c)", [[3], [1]], np.s_[3:1], 13),
        ("Slice(a, b, c)", [[], []], np.s_[:], 13),
        # NumPy would give nothing here, but the standard moves such a start to the first element.
        ("Slice(a, b, c, , d)", [[-100], [-100], [-1]], np.s_[:1], 13),
    ],
)
def test_slice(call, arguments, index, opset):
    x = numbered(4, 5)
    check_node(call, [x, *arguments], x[index], opset)


BOUNDS = st.integers(-9, 9) | st.sampled_from([INT64_MIN, INT64_MAX])


def standard_slice(size, start, end, step):
    return slice(max(start, -size), end, step)


@seeded
@given(shapes(0, 7), st.data())
def test_any_slice(shape, data):
    x = numbered(*shape)
    axes = data.draw(st.lists(st.integers(0, x.ndim - 1), min_size=1, unique=True))
    ranges = [data.draw(st.tuples(BOUNDS, BOUNDS, BOUNDS.filter(bool))) for _ in axes]
    index = [slice(None)] * x.ndim
    for axis, bounds in zip(axes, ranges, strict=True):
        index[axis] = standard_slice(shape[axis], *bounds)
    starts, ends, steps = zip(*ranges, strict=True)
    check_node("Slice(a, b, c, d, e)", [x, starts, ends, axes, steps], x[tuple(index)])


@seeded
@given(BOUNDS, BOUNDS, BOUNDS.filter(bool))
def test_symbolic_slice_equals_another_size_only_if_it_does_at_every_size(start, end, step):
    # The optimizer replaces a difference of sizes that it finds to be a constant.
    graph = """g (float[n] x) => (int64[1] size, int64[1] lost) {
        y = Slice(x, start, end, , step)  size = Shape(y)  n = Shape(x)  lost = Sub(n, size)
    }"""
    data = model(graph, {"start": np.int64([start]), "end": np.int64([end]), "step": np.int64([step])})
    for size in (0, 1, 12):
        count = len(range(size)[standard_slice(size, start, end, step)])
        check(data, {"x": numbered(size)}, [np.int64([count]), np.int64([size - count])])


@pytest.mark.parametrize(
    ("shape", "target"),
    [
        ((3, 1), [2, 1, 6]),
        ((3, 1), [3, 20]),
        ((2, 3), [1]),
        ((), [2, 2]),
        ((), []),
        ((1, 3), [0, 1]),
        ((5, 1, 40, 1), [5, 2, 40, 2]),
    ],
)
def test_expand(shape, target):
    x = numbered(*shape)
    check_node("Expand(a, b)", [x, target], np.broadcast_to(x, np.broadcast_shapes(shape, target)), opset=8)


@pytest.mark.parametrize(
    ("shape", "repeats"),
    [((2, 3), [2, 3]), ((2, 1, 11), [1, 4, 2]), ((2, 3), [0, 2]), ((), []), ((2,) * 9, [2] * 9)],
)
def test_tile(shape, repeats):
    x = numbered(*shape)
    check_node("Tile(a, b)", [x, repeats], np.tile(x, repeats), opset=7)


def padded(x, before, after, mode="constant", **options):
    """Negative pads cut first."""
    kept = x[
        tuple(slice(-min(b, 0), size + min(a, 0)) for size, b, a in zip(x.shape, before, after, strict=True))
    ]
    return np.pad(kept, np.maximum(np.transpose([before, after]), 0), mode, **options)


@seeded
@given(shapes(1, 5), st.sampled_from(["constant", "reflect", "edge", "wrap"]), st.data())
def test_any_pad(shape, mode, data):
    x = numbered(*shape)
    before = [data.draw(st.just(0) | st.integers(1 - size, 7)) for size in shape]
    after = [
        data.draw(st.just(0) | st.integers(1 - size - min(b, 0), 7))
        for size, b in zip(shape, before, strict=True)
    ]
    check_node(f'Pad<mode="{mode}">(a, b)', [x, before + after], padded(x, before, after, mode))


X = numbered(2, 3)


@pytest.mark.parametrize(
    ("call", "arguments", "expected", "opset"),
    [
        ("Pad<pads=[0,1,1,0],value=1.5>(a)", [X], padded(X, [0, 1], [1, 0], constant_values=1.5), 7),
        ("Pad<pads=[1,0],value=1.5>(a)", [np.float16([2])], np.float16([1.5, 2]), 7),
        ('Pad<pads=[0,2,0,0],mode="reflect">(a)', [X], padded(X, [0, 2], [0, 0], "reflect"), 2),
        ("Pad(a, b, c)", [X, [1, 0, 0, 2], np.float32(9)], padded(X, [1, 0], [0, 2], constant_values=9), 11),
        ("Pad(a, b, , c)", [X, [1, 2], np.int32([-1])], padded(X, [0, 1], [0, 2]), 18),
        ("Pad(a, b)", [np.float32(4), []], np.float32(4), 18),
        ("Pad(a, b)", [numbered(0, 2), [1, 1, 1, 0]], np.zeros((2, 3), np.float32), 18),
        ("Pad(a, b)", [X, [0, -5, 0, 4]], np.zeros((2, 2), np.float32), 18),
        ("Pad(a, b)", [X, [0, 4, 0, -5]], np.zeros((2, 2), np.float32), 18),
        ("Pad(a, b)", [X, [0, INT64_MIN, 0, INT64_MAX]], np.zeros((2, 2), np.float32), 18),
        ("Pad(a, b)", [X, [-2, 0, 0, 0]], X[:0], 18),
        ("Pad(a, b)", [np.array(["x"], object), [1, 0]], np.array(["", "x"], object), 18),
    ],
)
def test_pad(call, arguments, expected, opset):
    check_node(call, arguments, expected, opset)


@pytest.mark.parametrize("dtype", MOVABLE_TYPES)
def test_every_width(dtype):
    x = numbered(3, 12, dtype=dtype)
    value = numbered(dtype=dtype)
    check_node("Slice(a, b, c, , d)", [x, [0, -1], [2, 0], [1, -1]], x[:2, -1:0:-1])
    check_node("Expand(a, b)", [x[:, :1], [3, 12]], x[:, :1].repeat(12, axis=1))
    check_node("Tile(a, b)", [x, [2, 2]], np.tile(x, (2, 2)))
    check_node(
        "Pad(a, b, c)", [x, [1, 2, 0, 1], value], padded(x, [1, 2], [0, 1], constant_values=value.item())
    )
    check_node('Pad<mode="wrap">(a, b)', [x, [1, 2, 0, 1]], padded(x, [1, 2], [0, 1], "wrap"))


def test_threads_share_the_work_at_any_boundary():
    x = numbered(7, 97, 211, 3)
    parts = np.split(x, [1], axis=3)
    for call, arguments, expected in [
        (transpose([0, 3, 1, 2]), [x], x.transpose(0, 3, 1, 2)),
        (transpose([2, 3, 0, 1]), [x], x.transpose(2, 3, 0, 1)),
        (transpose([0, 2, 1, 3]), [x], x.transpose(0, 2, 1, 3)),
        ("Concat<axis=3>(a, b)", parts, x),
        ("Split<axis=3>(a, b)", [x, [1, 2]], parts),
        ("Slice(a, b, c, d)", [x, [5], [200], [2]], x[:, :, 5:200]),
        ('Pad<mode="edge">(a, b)', [x, [0, 1, 2, 0] * 2], padded(x, [0, 1, 2, 0], [0, 1, 2, 0], "edge")),
    ]:
        check_node(call, arguments, expected, intra_threads=3)


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        ("Transpose<perm=[0,0]>(a)", [], "must name each of the 2 axes once"),
        ("Transpose<perm=[0,2,1]>(a)", [], "must name each of the 2 axes once"),
        ("Concat(a)", [], "'axis'"),
        ("Concat<axis=2>(a)", [], "axis 2 is out of range"),
        ("Concat<axis=0>(a, b)", [numbered(2, 4)], "axis 1 has the sizes 3 and 4"),
        ("Concat<axis=0>(a, b)", [numbered(3)], "differ in rank"),
        ("Concat<axis=0>(a, b)", [[[1, 2, 3]]], "element types differ"),
        ("Slice(a, b, c)", [[0, 0], [1]], "2 starts, 1 ends"),
        ("Slice(a, b, c)", [[0, 0, 0], [1, 1, 1]], "axis 2 is out of range"),
        ("Slice(a, b, c, d)", [[0, 0], [1, 1], [1, -1]], "axis 1 is given twice"),
        ("Slice(a, b, c, d)", [[0, 0], [1, 1], [1]], "'axes' has 1 entries, but 2 are needed"),
        ("Slice(a, b, c, , d)", [[0], [1], [0]], "the step on axis 0 is 0"),
        ("Expand(a, b)", [[2, 2]], "do not broadcast"),
        ("Expand(a, b)", [[-1, 2, 3]], "'shape' cannot be negative"),
        ("Tile(a, b)", [[2]], "1 entries for 2 axes"),
        ("Tile(a, b)", [[1, -1]], "'repeats' cannot be negative"),
        ("Tile(a, b)", [[1, INT64_MAX]], "does not fit in 63 bits"),
        ("Pad(a, b)", [[1, 1]], "needs two for each axis"),
        ("Pad(a, b)", [[0, -2, 0, -2]], "remove more than an axis of 3 has"),
        ("Pad(a, b)", [[0, INT64_MAX, 0, 1]], "does not fit in 63 bits"),
        ("Pad(a, b, c)", [[0] * 4, np.float64(1)], "'constant_value' must be float32, not float64"),
        ("Pad(a, b, c)", [[0] * 4, numbered(2)], "'constant_value' must be one value"),
        ('Pad<mode="edge">(a, b)', [[0, -3, 0, 1]], "leave nothing of an axis of 3"),
        ('Pad<mode="mirror">(a, b)', [[0] * 4], "the mode 'mirror'"),
    ],
)
def test_bad_arguments(call, arguments, message):
    check_refused(call, [X, *arguments], message)


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        ("Split(a)", [], "5 cannot be split into 4 equal parts"),
        ("Split(a, b)", [[2, 3]], "2 sizes for 4 outputs"),
        ("Split(a, b)", [[1, 1, 1, 1]], "add up to 4, but the axis has 5"),
        ("Split(a, b)", [[6, -1, 0, 0]], "'split' cannot be negative"),
        ("Split<num_outputs=4>(a, b)", [[2, 1, 1, 1]], "not both"),
        ("Split<num_outputs=5>(a)", [], "'num_outputs' is 5, but the node has 4"),
        ("Split<num_outputs=4>(a)", [], "too short for 3 parts of 2"),
    ],
)
def test_bad_splits(call, arguments, message):
    check_refused(call, [numbered(5), *arguments], message, output_count=4)


def test_types_narrower_than_a_byte():
    x = numbered(3, 3, dtype=np.int8).astype(ml_dtypes.int4)
    check_node("Transpose(a)", [x], x.T)
    check_node("Pad(a, b)", [x, [1, 1, 1, 1]], np.pad(x.astype(np.int8), 1).astype(x.dtype))


@pytest.mark.parametrize(
    ("nodes", "weights", "expected"),
    [
        ("y = Transpose<perm=[1,0]>(x)", {}, "[6,n]"),
        ("y = Concat<axis=0>(x, x, k)", {"k": numbered(3, 6)}, "[2*n+3,6]"),
        ("y = Concat<axis=1>(x, k)", {"k": numbered(3, 2)}, "[3,8]"),
        ("t = Tile(x, r) y = Split<num_outputs=1>(t)", {"r": [2, 3]}, "[2*n,18]"),
        ("y = Slice(x, s, e)", {"s": [0, 1], "e": [INT64_MAX, 3]}, "[n,2]"),
        ("y = Slice(x, s, e)", {"s": [0], "e": [4]}, "[min(n,4),6]"),
        ("y = Slice(x, s, e)", {"s": [1], "e": [INT64_MAX]}, "[max(n-1,0),6]"),
        ("y = Slice(x, s, e)", {"s": [0], "e": [-1]}, "[max(n-1,0),6]"),
        ("y = Slice(x, s, e)", {"s": [-2], "e": [INT64_MAX]}, "[min(n,2),6]"),
        ("y = Slice(x, s, e, , t)", {"s": [-1], "e": [INT64_MIN], "t": [-1]}, "[n,6]"),
        ("e = Shape<end=1>(x) y = Slice(x, s, e)", {"s": [0]}, "[n,6]"),
        ("e = Shape<end=1>(x) y = Slice(k, s, e)", {"k": numbered(512), "s": [0]}, "[min(512,n)]"),
        ("y = Slice(x, s, free, axes)", {"s": [0], "axes": [1]}, "[n,?]"),
        ("y = Slice(x, s, s, free)", {"s": [0]}, "[?,?]"),
        ("s = Shape(x) y = Expand(k, s)", {"k": numbered(2, 1, 1)}, "[2,n,6]"),
        ("y = Pad(x, p)", {"p": [1, 0, 2, -1]}, "[n+3,5]"),
        ("p = Concat<axis=0>(k, free) y = Pad(x, p)", {"k": [0, 0, 0]}, "[n,?]"),
    ],
)
def test_symbolic_shapes(nodes, weights, expected):
    assert inferred("float[n,6] x, int64[1] free", nodes, **weights) == "float32" + expected


@pytest.mark.parametrize(
    ("nodes", "weights", "expected"),
    [
        ("t = Slice(s, i, j, , k)", {"i": [-1], "j": [INT64_MIN], "k": [-2]}, "[5,m]"),
        ("u, t = Split(s, k)", {"k": [1, 3]}, "[m,3,5]"),
        ("t = Concat<axis=0>(k, s)", {"k": [7]}, "[7,n,m,3,5]"),
        ("u = Reshape(s, k) v = Transpose(u) t = Reshape(v, j)", {"k": [2, 2], "j": [-1]}, "[n,3,m,5]"),
        ("u = Gather(s, i) t = Expand(u, k)", {"i": 1, "k": [3]}, "[m,m,m]"),
        ("u = Gather(s, i) t = Tile(u, k)", {"i": [-4, 2], "k": [2]}, "[n,3,n,3]"),
        ("u = Flatten<axis=0>(s) v = Identity(u) t = Squeeze(v)", {}, "[n,m,3,5]"),
        ("u = ConstantOfShape<value=int64[1]{2}>(k) t = Concat<axis=0>(u, s)", {"k": [1]}, "[2,n,m,3,5]"),
    ],
)
def test_contents_are_followed(nodes, weights, expected):
    nodes = f"s = Shape(x) {nodes} y = ConstantOfShape(t)"
    assert inferred("float[n,m,3,5] x", nodes, **weights) == "float32" + expected
