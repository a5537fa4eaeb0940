"""Conv beyond float32 and three axes, ConvTranspose, DeformConv and Col2Im."""

import ml_dtypes
import numpy as np
import pytest

from graphs import random
from one_node import check_node, check_refused, inferred
from test_layers import check_everywhere, one_node
from window_reference import call, conv, conv_transpose, small_integers, weighted, windows


def operands(image, weights, channels, dtype=np.float32):
    return [small_integers(*shape, dtype=dtype) for shape in (image, weights, (channels,))]


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
@pytest.mark.parametrize(
    ("image", "weights", "attributes"),
    [
        ((2, 3, 90), (4, 3, 5), {"pads": [7, 2], "strides": [2]}),
        ((2, 6, 9, 11), (4, 3, 3, 2), {"group": 2, "dilations": [2, 3], "pads": [2, 0, 1, 4]}),
        ((1, 2, 2, 2), (2, 1, 2, 2), {"group": 2, "pads": [3, 3, 3, 3], "strides": [1, 3]}),
        ((2, 4, 3, 4, 5, 6), (8, 2, 2, 1, 3, 2), {"group": 2, "pads": [1, 0, 1, 0, 0, 1, 1, 1]}),
        ((1, 1, 2, 3, 2, 3, 4), (1, 1, 2, 2, 1, 2, 2), {"strides": [1, 1, 1, 1, 2]}),
        ((1, 0, 2, 2, 2, 2), (3, 0, 1, 1, 2, 2), {}),
        ((0, 2, 2, 2, 2, 2), (3, 2, 1, 1, 2, 2), {}),
    ],
)
def test_conv(image, weights, attributes, dtype):
    arguments = operands(image, weights, weights[0], dtype)
    check_node(
        call("Conv", "a, b, c", **attributes), arguments, conv(*arguments, **attributes), intra_threads=3
    )


@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
def test_float64_keeps_its_digits(operator):
    x = np.float64([[[1 + 2**-40]]])
    check_node(f"{operator}(a, b)", [x, np.float64([[[3]]])], 3 * x)


TRANSPOSED = [
    ((1, 32, 300), (32, 17, 16), {"strides": [8], "pads": [4, 4]}),
    ((2, 5, 7), (5, 3, 5), {"strides": [3], "pads": [1, 6], "output_padding": [2]}),
    ((1, 600, 3), (600, 2, 3), {}),
    ((1, 3, 9), (3, 2, 4), {"strides": [4], "dilations": [6], "pads": [5, 0]}),
    ((1, 3, 9), (3, 2, 4), {"strides": [3], "dilations": [2]}),
    ((1, 2, 1), (2, 2, 4), {"strides": [3], "pads": [2, 1]}),
    ((2, 24, 19, 23), (24, 24, 2, 2), {"strides": [2, 2]}),
    ((1, 24, 9, 31), (24, 1, 2, 2), {"strides": [2, 2]}),
    ((3, 7, 5, 6), (7, 150, 3, 3), {"strides": [2, 2], "pads": [1, 1, 1, 1], "output_padding": [1, 1]}),
    ((1, 6, 4, 5), (6, 4, 4, 4), {"strides": [2, 2], "pads": [1, 1, 1, 1], "group": 3}),
    ((2, 37, 4, 5), (37, 1, 4, 3), {"strides": [2, 2], "pads": [1, 0, 2, 1], "group": 37}),
    ((1, 5, 4), (5, 1, 2), {"strides": [3], "group": 5}),
    ((1, 2, 3, 4), (2, 3, 1, 2), {"strides": [2, 5]}),
    ((2, 2, 3, 4, 2), (2, 3, 3, 2, 4), {"strides": [2, 2, 3], "pads": [1, 0, 2, 0, 1, 1]}),
    ((2, 4, 2, 3, 2, 3), (4, 2, 2, 1, 3, 2), {"strides": [2, 1, 2, 3], "group": 2}),
    ((1, 0, 3), (0, 2, 2), {"strides": [2]}),
    ((0, 2, 3), (2, 2, 2), {"strides": [2]}),
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("image", "weights", "attributes"), TRANSPOSED)
def test_conv_transpose(image, weights, attributes, dtype):
    arguments = operands(image, weights, weights[1] * attributes.get("group", 1), dtype)
    check_node(
        call("ConvTranspose", "a, b, c", **attributes), arguments, conv_transpose(*arguments, **attributes)
    )


@pytest.mark.parametrize(("image", "weights", "attributes"), TRANSPOSED[:-3])
def test_conv_transpose_takes_in_a_norm_and_an_activation(image, weights, attributes):
    channels = weights[1] * attributes.get("group", 1)
    x = {"x": random(*image)}
    parameters = {"w": random(*weights), "s": random(channels), "v": random(channels, seed=1) ** 2 + 1}
    nodes = (
        f"t = {call('ConvTranspose', 'x, w', **attributes)} n = BatchNormalization(t, s, v, s, v) y = Relu(n)"
    )
    kernels = check_everywhere(one_node(nodes, x, parameters), x)
    assert [kernel for kernel in kernels if kernel not in ("transpose", "reshape")] == [
        "conv.transposed_depthwise+bias+relu" if weights[1] == 1 < channels else "conv.transposed+bias+relu"
    ]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    ("attributes", "y"),
    [
        ({"auto_pad": "VALID"}, [1, 1, 3, 2, 5, 3, 3]),
        ({"auto_pad": "SAME_UPPER"}, [1, 1, 3, 2, 5, 3]),
        ({"auto_pad": "SAME_LOWER"}, [1, 3, 2, 5, 3, 3]),
        ({"auto_pad": "SAME_UPPER", "output_padding": [1]}, [1, 3, 2, 5, 3, 3]),
        ({"output_shape": [6]}, [1, 3, 2, 5, 3, 3]),
        ({"output_shape": [1, 1, 6]}, [1, 3, 2, 5, 3, 3]),
        ({"output_shape": [4], "pads": [0, 3]}, [3, 2, 5, 3]),
        ({"output_shape": [4], "auto_pad": "SAME_UPPER"}, [1, 3, 2, 5]),
        ({"output_shape": [9]}, [1, 1, 3, 2, 5, 3, 3, 0, 0]),
        ({"pads": [3, 4]}, []),
    ],
)
def test_conv_transpose_finds_its_pads(attributes, y, dtype):
    arguments = [np.array([[[1, 2, 3]]], dtype), np.ones((1, 1, 3), dtype)]
    check_node(call("ConvTranspose", "a, b", strides=[2], **attributes), arguments, np.array([[y]], dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_conv_transpose_of_no_pixels_is_the_bias(dtype):
    arguments = [np.ones((1, 1, 0), dtype), np.ones((1, 1, 3), dtype), np.array([5], dtype)]
    check_node("ConvTranspose(a, b, c)", arguments, np.array([[[5, 5]]], dtype))


def test_conv_transpose_follows_symbols():
    node = "y = ConvTranspose<strides=[8], pads=[4,4]>(x, w)"
    assert "[n,3,8*t]" in str(inferred("float[n,2,t] x", node, w=random(2, 3, 16)))


def deformed_windows(x, offsets, mask, kernel, **window):
    """Each sample is the sum of all pixels, weighted by a tent around its place."""
    batch, channels, *sizes = x.shape
    margin = [(0, 0), (0, 0), *np.reshape(window.pop("pads", [0] * 2 * len(sizes)), (2, -1)).T]
    grid = np.meshgrid(
        *(np.arange(-a, n + b) for n, (a, b) in zip(sizes, margin[2:], strict=True)), indexing="ij"
    )
    places = windows(np.stack(grid)[None], kernel, **window).swapaxes(1, 2)
    places = places + offsets.reshape(batch, -1, *places.shape[1:])
    grouped = x.reshape(batch, places.shape[1], -1, *sizes)
    samples = 0
    for pixel in np.ndindex(*sizes):
        distances = np.abs(np.moveaxis(places, 3, -1) - pixel)
        tent = np.maximum(1 - distances, 0).prod(-1)
        samples += np.einsum("ngc,ng...->ngc...", grouped[(..., *pixel)], tent * mask.reshape(tent.shape))
    return samples.reshape(batch, channels, *samples.shape[3:])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("image", "weights", "group", "offset_group", "window"),
    [
        ((2, 2, 9), (3, 2, 3), 1, 2, {"strides": [2], "pads": [1, 2]}),
        ((2, 6, 9, 10), (4, 3, 3, 2), 2, 3, {"pads": [1, 1, 1, 1], "dilations": [1, 2]}),
        ((1, 4, 3, 4, 3), (4, 1, 2, 2, 2), 4, 1, {}),
    ],
)
def test_deform_conv(image, weights, group, offset_group, window, dtype):
    x, w, b = operands(image, weights, weights[0], dtype)
    taps, *counts = windows(x, weights[2:], **window).shape[2:]
    mask = small_integers(len(x), offset_group * taps, *counts, dtype=dtype)
    offsets = small_integers(len(x), offset_group * taps * len(counts), *counts, dtype=dtype) * 0.75
    for inputs, bias, factors in (("a, b, c, d, e", b, mask), ("a, b, c", 0 * b, np.ones_like(mask))):
        y = weighted(deformed_windows(x, offsets, factors, weights[2:], **window), w, bias, group)
        node = call("DeformConv", inputs, group=group, offset_group=offset_group, **window)
        check_node(node, [x, w, offsets, b, mask], y, intra_threads=3)


def test_deform_conv_samples_zero_far_away():
    offsets = np.float32([[[np.nan, np.inf, -1e30, 0]]])
    arguments = [np.float32([[[1, 2, np.inf, 4]]]), np.float32([[[1]]]), offsets]
    check_node("DeformConv(a, b, c)", arguments, np.float32([[[0, 0, 0, 4]]]))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, np.uint64, np.bool_, np.complex128])
@pytest.mark.parametrize(
    ("image", "block", "window"),
    [
        ([7], [3], {"strides": [2]}),
        ([5, 6], [2, 3], {"pads": [1, 0, 2, 1], "strides": [2, 1], "dilations": [1, 2]}),
        ([3, 2, 3, 4], [2, 1, 2, 2], {}),
    ],
)
def test_col2im(image, block, window, dtype):
    pixels = np.arange(6 * np.prod(image)).reshape(2, 3, *image)
    targets = windows(pixels, block, -1, **window).reshape(2, 3 * np.prod(block), -1)
    x = small_integers(*targets.shape, dtype=dtype)
    y = np.zeros(pixels.size + 1, dtype)
    np.add.at(y, targets, x)
    check_node(call("Col2Im", "a, b, c", **window), [x, image, block], y[:-1].reshape(pixels.shape))


def ones(*shapes):
    return [np.ones(shape, "f") for shape in shapes]


DEFORMED = ((1, 2, 4), (3, 2, 2), (1, 2, 3))


@pytest.mark.parametrize(
    ("node", "arguments", "message"),
    [
        (
            "ConvTranspose(a, b)",
            ones((1, 2, 3), (3, 2, 2)),
            "the input has 2 channels, but the weights take 3",
        ),
        ("ConvTranspose<group=2>(a, b)", ones((1, 3, 3), (3, 2, 2)), "3 input channels cannot form 2 groups"),
        ("ConvTranspose(a, b, c)", ones((1, 3, 3), (3, 2, 2), 3), "the bias must have the shape [2]"),
        ("ConvTranspose<pads=[3,2]>(a, b)", ones((1, 1, 3), (1, 1, 2)), "an axis of 3 would give one of -1"),
        ("ConvTranspose<output_shape=[3,3]>(a, b)", ones((1, 1, 3), (1, 1, 2)), "output_shape has 2 entries"),
        ("ConvTranspose<output_padding=[-1]>(a, b)", ones((1, 1, 3), (1, 1, 2)), "output_padding is [-1]"),
        ("DeformConv(a, b, c)", ones(*DEFORMED[:2], (1, 2, 4)), "the offsets must have the shape [1,2,3]"),
        ("DeformConv(a, b, c, d)", ones(*DEFORMED, 2), "the bias must have the shape [3]"),
        ("DeformConv(a, b, c, d, e)", ones(*DEFORMED, 3, (1, 1, 3)), "the mask must have the shape [1,2,3]"),
        ("DeformConv<offset_group=3>(a, b, c)", ones(*DEFORMED), "cannot form 3 offset groups"),
        ("DeformConv<offset_group=0>(a, b, c)", ones(*DEFORMED), "offset_group is 0"),
        ("Col2Im(a, b, c)", [*ones((1, 2, 3)), [5], [2]], "room for 4 blocks, but the input has 3"),
        ("Col2Im(a, b, c)", [*ones((1, 3, 4)), [5], [2]], "3 rows are no whole number of blocks of 2"),
        ("Col2Im(a, b, c)", [*ones((1, 2, 4)), [5], [2, 1]], "each axis needs one of each"),
        ("Col2Im(a, b, c)", [*ones((1, 2, 4)), [5], [0]], "the kernel's shape is [0]"),
        ("Col2Im(a, b, c)", [*ones((1, 2, 4)), [-5], [2]], "'image_shape' cannot be negative"),
    ],
)
def test_refusals(node, arguments, message):
    check_refused(node, arguments, message)
