"""Gather, GatherElements, GatherND, ScatterND, Trilu and NonZero."""

import numpy as np
import pytest

import ferrule
from graphs import model
from one_node import INT64_MAX, INT64_MIN, MOVABLE_TYPES, check_node, check_refused, inferred, numbered

X = numbered(3, 4, 5)


def positions(bound, *shape):
    return np.random.default_rng([bound, *shape]).integers(-bound, bound, shape)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("indices", [0, -1, [0], [], [[2, -3], [1, 1]], np.int32([2, 0, -1])], ids=str)
def test_gather(axis, indices):
    check_node(f"Gather<axis={axis}>(a, b)", [X, indices], X.take(np.int64(indices), axis), opset=7)


@pytest.mark.parametrize(
    ("axis", "shape"),
    [(0, (6, 4, 5)), (1, (2, 7, 3)), (-1, (3, 2, 9)), (1, (3, 6, 1)), (2, (3, 4, 1)), (0, (0, 4, 5))],
)
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_gather_elements(axis, shape, index_type):
    indices = positions(X.shape[axis], *shape).astype(index_type)
    coordinates = list(np.indices(shape))
    coordinates[axis] = indices
    check_node(f"GatherElements<axis={axis}>(a, b)", [X, indices], X[tuple(coordinates)], opset=11)


@pytest.mark.parametrize(
    ("batch_rank", "shape"),
    [(0, (2,)), (0, (6, 1)), (0, (2, 7, 3)), (0, (0, 2)), (1, (3, 1)), (1, (3, 6, 2)), (2, (3, 4, 2, 1))],
)
def test_gather_nd(batch_rank, shape):
    indices = positions(3, *shape)
    batches = np.indices(shape[:-1])[:batch_rank]
    expected = X[(*batches, *np.moveaxis(indices, -1, 0))]
    check_node(f"GatherND<batch_dims={batch_rank}>(a, b)", [X, indices], expected, opset=12)


@pytest.mark.parametrize("dtype", MOVABLE_TYPES)
def test_every_width(dtype):
    x = numbered(3, 4, dtype=dtype)
    zero = np.array("", object) if dtype is object else np.zeros((), dtype)
    check_node("Gather(a, b)", [x, [2, 0]], x[[2, 0]])
    check_node("Gather<axis=1>(a, b)", [x, [3, 0]], x[:, [3, 0]])
    check_node("GatherND(a, b)", [x, [[2, 1], [0, 3]]], x[[2, 0], [1, 3]])
    check_node("ScatterND(a, b, c)", [x, [[-1], [0]], x[:2]], x[[1, 1, 0]])
    check_node("Trilu<upper=0>(a)", [x], np.where(np.tri(3, 4), x, zero))


def test_threads_share_the_work_at_any_boundary():
    table = numbered(1000, 383)
    tokens = positions(1000, 3, 301)
    columns = positions(383, 1000, 301)
    check_node("Gather(a, b)", [table, tokens], table[tokens], intra_threads=3)
    check_node(
        "GatherElements<axis=1>(a, b)",
        [table, columns],
        np.take_along_axis(table, columns, 1),
        intra_threads=3,
    )
    check_node("Trilu(a)", [table], np.triu(table), intra_threads=3)


@pytest.mark.parametrize(
    ("indices", "updates", "expected"),
    [
        ([[-1, 0], [0, 1]], [8, 9], [[1, 9], [8, 4]]),
        (np.int32([1]), [8, 9], [[1, 2], [8, 9]]),
        (np.zeros((0, 2), np.int64), [], [[1, 2], [3, 4]]),
        (np.zeros((1, 0), np.int64), [[[5, 6], [7, 8]]], [[5, 6], [7, 8]]),
    ],
)
def test_scatter_nd(indices, updates, expected):
    check_node("ScatterND(a, b, c)", [numbered(2, 2), indices, np.float32(updates)], np.float32(expected), 29)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int32, np.int64, np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    ("reduction", "function"),
    [("add", np.add), ("mul", np.multiply), ("max", np.maximum), ("min", np.minimum)],
)
def test_scatter_nd_reductions(reduction, function, dtype):
    x = np.array([[0, 20, 3], [4, 0, 6], [7, 8, 9]]).astype(dtype)
    updates = np.array([[2, 30, 0], [5, 1, 0], [0, 7, 4]]).astype(dtype)
    if x.dtype.kind == "f":
        x[0, 2] = updates[1, 0] = np.nan
    expected = x.copy()
    with np.errstate(invalid="ignore"):
        function.at(expected, [0, 1, 0], updates)
    check_node(f'ScatterND<reduction="{reduction}">(a, b, c)', [x, [[0], [1], [-3]], updates], expected, 18)


@pytest.mark.parametrize(
    ("dtype", "x", "updates", "expected"),
    [
        (np.float32, [1, 2, 3], [3, 7, 5], [3, 2, 5]),
        (np.float16, [60000, 2, np.inf], [60000, -np.inf, 60000], [60000, 2, np.nan]),
        (np.int8, [-1, 2, 127], [0, 126, 0], [-1, 2, 126]),
        (np.int64, [INT64_MAX, 2, INT64_MIN], [INT64_MAX, INT64_MIN, INT64_MAX], [INT64_MAX, 2, INT64_MIN]),
    ],
)
def test_scatter_nd_mean(dtype, x, updates, expected):
    arguments = [np.array(x, dtype), [[0], [2], [0]], np.array(updates, dtype)]
    check_node('ScatterND<reduction="mean">(a, b, c)', arguments, np.array(expected, dtype), opset=29)


@pytest.mark.parametrize("shape", [(2, 3, 5), (5, 2), (0, 3)])
@pytest.mark.parametrize("k", [0, 1, -2, 9, INT64_MAX, INT64_MIN])
def test_trilu(shape, k):
    x = numbered(*shape)
    diagonal = np.clip(k, -10, 10)
    check_node("Trilu(a, b)", [x, k], np.triu(x, diagonal), opset=14)
    check_node("Trilu<upper=0>(a, b)", [x, k], np.tril(x, diagonal), opset=14)


@pytest.mark.parametrize(
    "x",
    [
        positions(2, 3, 4, 5).astype(np.int32),
        positions(1, 40).astype(bool),
        np.float32([[0, -0.0, np.nan], [1e-45, 0, -2]]),
        np.float16([-0.0, 1, 0]),
        np.int8([-128, 0]),
        np.complex64([0, 1j, -0.0]),
        np.array(["", "word"], object),
        np.zeros((2, 3), np.float64),
        np.zeros((2, 0), np.int64),
    ],
    ids=lambda x: f"{x.dtype}{list(x.shape)}",
)
def test_non_zero(x):
    check_node("NonZero(a)", [x], np.int64(np.nonzero(x)), opset=9)


@pytest.mark.parametrize(("value", "count"), [(5, 1), (0, 0)])
def test_non_zero_of_a_scalar_has_no_coordinates(value, count):
    check_node("NonZero(a)", [np.float32(value)], np.zeros((0, count), np.int64))


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        ("Gather(a, b)", [[0, 3]], "index 3 is out of range for an axis of size 3"),
        ("Gather<axis=2>(a, b)", [[0, -6]], "index -6 is out of range for an axis of size 5"),
        ("Gather(a, b)", [INT64_MIN], f"index {INT64_MIN} is out of range"),
        ("Gather<axis=3>(a, b)", [0], "axis 3 is out of range"),
        ("Gather(a, b)", [np.float32(0)], "'indices' must be int32 or int64, not float32"),
        ("GatherElements<axis=1>(a, b)", [[[[4]]]], "index 4 is out of range for an axis of size 4"),
        ("GatherElements(a, b)", [[0]], "differ in rank"),
        ("GatherElements(a, b)", [positions(3, 1, 5, 1)], "larger than the data [3,4,5] on axis 1"),
        ("GatherND(a, b)", [[0, 4]], "index 4 is out of range for an axis of size 4"),
        ("GatherND(a, b)", [[0, 0, 0, 0]], "tuples of length 4 are too long"),
        ("GatherND(a, b)", [0], "can be a scalar"),
        ("GatherND<batch_dims=1>(a, b)", [[[0], [0]]], "differ on batch axis 0"),
        ("GatherND<batch_dims=1>(a, b)", [[0]], "must be below the ranks"),
        ("GatherND<batch_dims=-1>(a, b)", [[0]], "cannot be negative"),
        ("ScatterND(a, b, c)", [[0, -5], numbered(5)], "index -5 is out of range for an axis of size 4"),
        ("ScatterND(a, b, c)", [[0, 0], numbered(4)], "the shape [4], but the indices address [5]"),
        ("ScatterND(a, b, c)", [[0, 0, 0], 1], "'updates' must be float32, not int64"),
        ('ScatterND<reduction="xor">(a, b, c)', [[0, 0], numbered(5)], "the reduction 'xor'"),
        ("Trilu(a, b)", [[0, 1]], "'k' must be one value"),
        ("Trilu(a, b)", [np.int32(0)], "'k' must be int64, not int32"),
    ],
)
def test_bad_arguments(call, arguments, message):
    check_refused(call, [X, *arguments], message)


def test_bad_data():
    words = numbered(2, dtype=object)
    check_refused("Gather(a, b)", [numbered(0, 2), [0]], "index 0 is out of range for an axis of size 0")
    check_refused("Trilu(a)", [numbered(3)], "at least two axes")
    check_refused(
        'ScatterND<reduction="add">(a, b, c)', [words, [[0], [1]], words], "not implemented for string"
    )


def test_session_survives_an_index_out_of_range():
    table = numbered(4, 2)
    session = ferrule.Session(model("g (int64[1] i) => (float[1,2] y) { y = Gather(t, i) }", {"t": table}))
    with pytest.raises(ferrule.Error, match="index 4"):
        session.run({"i": np.int64([4])})
    np.testing.assert_array_equal(session.run({"i": np.int64([3])})["y"], table[3:])


@pytest.mark.parametrize(
    ("inputs", "nodes", "expected"),
    [
        ("float[100,8] x, int64[b,n] i", "y = Gather(x, i)", "float32[b,n,8]"),
        ("float[b,n,8] x, int64 i", "y = Gather<axis=1>(x, i)", "float32[b,8]"),
        ("float[] x, int64[b,n] i", "y = GatherElements(x, i)", "float32[b,n]"),
        ("float[b,n,8] x, int64[4,m,1] i", "y = GatherND<batch_dims=1>(x, i)", "float32[4,m,8]"),
        ("float[b,8] x, int64[m,k] i", "y = GatherND(x, i)", "float32[...]"),
        ("float[b,8] x, int64[m,k] i, float[] u", "y = ScatterND(x, i, u)", "float32[b,8]"),
        ("float[b,n,8] x", "y = NonZero(x)", "int64[3,?]"),
    ],
)
def test_symbolic_shapes(inputs, nodes, expected):
    assert inferred(inputs, nodes) == expected
