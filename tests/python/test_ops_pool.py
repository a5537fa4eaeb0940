"""Pools beyond float32 and three axes, MaxPool's indices, the Lp pools, MaxUnpool and LRN."""

import numpy as np
import pytest

from graphs import check, model, random
from one_node import check_node, check_refused, numbered
from test_layers import check_everywhere, one_node
from window_reference import call, small_integers, windows

WINDOWS = [
    ((2, 3, 2500), [3], {"pads": [2, 1], "strides": [2]}),
    ((2, 3, 8, 9), [3, 2], {"pads": [1, 0, 2, 1], "strides": [2, 1], "dilations": [1, 3]}),
    ((1, 2, 3, 4, 5, 4), [2, 1, 3, 2], {"pads": [1, 0, 1, 0, 0, 0, 1, 1], "strides": [1, 2, 2, 1]}),
    ((0, 2, 4), [2], {}),
]


def check_close(node, x, y, opset=22):
    declared = {"d": "double", "f": "float"}[x.dtype.char]
    dims = ",".join(f"d{axis}" for axis in range(x.ndim))
    data = model(f"g ({declared}[{dims}] a) => (y) {{ y = {node} }}", opset=opset)
    check(data, {"a": x}, [y.astype(x.dtype)], 10 * np.finfo(x.dtype).eps, intra_threads=3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, np.int8, np.uint8])
@pytest.mark.parametrize(("image", "kernel", "window"), WINDOWS)
def test_max_pool_finds_the_first_maximum(image, kernel, window, dtype):
    x = (small_integers(*image, dtype=np.int64) - 2).astype(dtype)
    values = windows(x.astype("d"), kernel, -np.inf, **window)
    y = values.max(2).astype(dtype)
    check_node(call("MaxPool", "a", kernel_shape=kernel, **window), [x], y)
    rows = np.arange(x.size).reshape(image)
    columns = rows.reshape(*image[:2], *image[:1:-1]).transpose(0, 1, *range(x.ndim - 1, 1, -1))
    for order, places in enumerate((rows, columns)):
        indices = np.take_along_axis(windows(places, kernel, **window), values.argmax(2, keepdims=True), 2)
        node = call("MaxPool", "a", kernel_shape=kernel, storage_order=order, **window)
        check_node(node, [x], [y, indices.squeeze(2)], intra_threads=3)


@pytest.mark.parametrize(
    ("attributes", "x", "y", "indices"),
    [
        ("kernel_shape=[3]", [1, np.nan, np.nan, 3, 2], [np.nan] * 3, [1, 1, 2]),
        ("kernel_shape=[2], pads=[1,0]", [-np.inf, -np.inf], [-np.inf, -np.inf], [0, 0]),
        ("kernel_shape=[2], dilations=[2], pads=[1,1]", [5], [-np.inf], [-1]),
        ("kernel_shape=[2], strides=[2], ceil_mode=1", [1, 2, 3], [2, 3], [1, 2]),
        ('kernel_shape=[2], auto_pad="SAME_LOWER"', [3, 2, 1], [3, 3, 2], [0, 0, 1]),
    ],
)
def test_max_pool_corners(attributes, x, y, indices):
    x, y = np.float64([[x]]), np.float64([[y]])
    check_node(f"MaxPool<{attributes}>(a)", [x], y)
    check_node(f"MaxPool<{attributes}>(a)", [x], [y, np.int64([[indices]])])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("image", "kernel", "window"), WINDOWS)
def test_averages_and_norms(image, kernel, window, dtype):
    x = random(*image).astype(dtype)
    values = windows(x.astype("d"), kernel, **window)
    counts = windows(np.ones(image), kernel, **window).sum(2)
    attributes = {"kernel_shape": kernel, **window}
    check_close(call("AveragePool", "a", **attributes), x, values.sum(2) / counts)
    check_close(call("AveragePool", "a", count_include_pad=1, **attributes), x, values.mean(2))
    for p in (1, 2, 3):
        check_close(call("LpPool", "a", p=p, **attributes), x, np.linalg.norm(values, p, 2))


def test_an_average_never_counts_what_lies_beyond_the_pads():
    node = "AveragePool<kernel_shape=[3], strides=[2], pads=[0,1], ceil_mode=1, count_include_pad=1>(a)"
    check_node(node, [np.float64([[[1, 2, 3, 4, 5]]])], np.float64([[[2, 4, 2.5]]]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("image", [(2, 3, 7), (2, 1, 2, 3, 2, 3), (0, 2, 3)])
def test_global_pools(image, dtype):
    x = random(*image).astype(dtype)
    over = {"axis": tuple(range(2, x.ndim)), "keepdims": True}
    check_close("GlobalMaxPool(a)", x, x.max(**over))
    check_close("GlobalAveragePool(a)", x, x.mean(**over))
    check_close("GlobalLpPool(a)", x, np.square(x).sum(**over) ** 0.5)
    check_close("GlobalLpPool<p=1.5>(a)", x, (np.abs(x) ** 1.5).sum(**over) ** (1 / 1.5), opset=1)


def test_a_norm_may_have_powers_beyond_float32():
    x = np.float32([[[3e30, -4e30]]])
    check_close("GlobalLpPool(a)", x, np.float32([[[5e30]]]))
    check_close("LpPool<kernel_shape=[2]>(a)", x, np.float32([[[5e30]]]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
@pytest.mark.parametrize(
    ("pads", "shape", "indices", "y"),
    [
        ([0, 0], [], [[1, 2], [4, 7]], [[0, 1, 2, 0], [3, 0, 0, 4]]),
        ([1, 0], [], [[0, 2], [4, 4]], [[1, 0, 2], [0, 4, 0]]),
        ([9, 9], [[1, 2, 5]], [[1, 2], [5, 9]], [[0, 1, 2, 0, 0], [3, 0, 0, 0, 4]]),
    ],
)
def test_max_unpool(pads, shape, indices, y, dtype):
    node = call("MaxUnpool", "a, b, c" if shape else "a, b", kernel_shape=[2], strides=[2], pads=pads)
    check_node(node, [numbered(1, 2, 2, dtype=dtype), [indices], *shape], np.array([y], dtype))


def lrn(x, size, alpha, beta, bias):
    distances = np.arange(x.shape[1]) - np.arange(x.shape[1])[:, None]
    near = (distances >= -((size - 1) // 2)) & (distances <= size // 2)
    sums = np.einsum("ck,nk...->nc...", near, x.astype("d") ** 2)
    return x / (bias + alpha / size * sums) ** beta


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("shape", "size", "beta"),
    [
        ((2, 7, 40, 31), 5, 0.75),
        ((3, 6), 4, 0.5),
        ((1, 3, 5), 2**40, 1.25),
        ((2, 3, 2), 1, 2.0),
        ((2, 0, 3), 3, 1.0),
    ],
)
def test_lrn(shape, size, beta, dtype):
    x = random(*shape).astype(dtype)
    attributes = {"size": size, "alpha": 0.5, "beta": beta, "bias": 2.0}
    check_close(call("LRN", "a", **attributes), x, lrn(x, **attributes))


@pytest.mark.parametrize(
    ("nodes", "kernels"),
    [
        (
            "p = MaxPool<kernel_shape=[2,2]>(x) y = LRN<size=5, alpha=0.5>(p)",
            "transpose pool.max channelslastlrn transpose",
        ),
        ("y = LRN<size=5, alpha=0.5>(x)", "lrn"),
    ],
)
def test_lrn_keeps_the_layout_that_it_finds(nodes, kernels):
    x = {"x": random(2, 19, 30, 31)}
    assert check_everywhere(one_node(nodes, x), x) == kernels.split()


IMAGE = numbered(1, 1, 2)
UNPOOL = "MaxUnpool<kernel_shape=[2], strides=[2]>"


@pytest.mark.parametrize(
    ("node", "arguments", "message"),
    [
        ("MaxPool<kernel_shape=[1], storage_order=2>(a)", [IMAGE], "storage_order is 2"),
        ("LpPool<kernel_shape=[1], p=0>(a)", [IMAGE], "p is 0"),
        ("GlobalLpPool<p=-1>(a)", [IMAGE], "p is -1"),
        ("LRN<size=0>(a)", [IMAGE], "size is 0"),
        ("LRN<size=1>(a)", [numbered(3)], "needs a batch and channels"),
        (f"{UNPOOL}(a, b)", [IMAGE, [[[0, 4]]]], "the index 4 is out of range for 4 elements"),
        (f"{UNPOOL}(a, b)", [IMAGE, [[[-1, 0]]]], "the index -1 is out of range"),
        (f"{UNPOOL}(a, b)", [IMAGE, [[[0]]]], "the indices must have the shape"),
        (f"{UNPOOL}(a, b)", [IMAGE, np.int32([[[0, 1]]])], "'I' must be int64"),
        (f"{UNPOOL}(a, b, c)", [IMAGE, [[[0, 1]]], [1, 2, 4]], "the rank, the batch and the channels"),
        (f"{UNPOOL}(a, b, c)", [IMAGE, [[[0, 1]]], [1, 1, 0]], "no room for the values"),
    ],
)
def test_refusals(node, arguments, message):
    check_refused(node, arguments, message)
