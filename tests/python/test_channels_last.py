"""The channels-last layout passes through the nodes between two convolutions where it can, and only there."""

import numpy as np
import pytest

import ferrule
from graphs import check, model, op_types, random
from test_layers import check_everywhere

WEIGHTS = {
    "w": random(4, 4, 1, 1),
    "half_w": random(4, 2, 1, 1),
    "up": random(4, 4, 2, 2),
    "deep": random(16, 4, 1, 1),
    "matrix": random(4, 4),
    "four": random(4),
    "two": random(2),
    "plane": random(4, 1, 1),
    "value": np.float32(1.5),
    "scales": np.float32([1, 1, 2, 1.5]),
    "two_scales": np.float32([2, 3]),
    "none": np.float32([]),
    "roi": np.float32([0, 0, 0.25, 0, 1, 1, 1, 0.5]),
} | {
    name: np.int64(values)
    for name, values in {
        "pads": [0, 0, 1, 2, 0, 0, 3, 0],
        "two_pads": [1, -2, 0, 3],
        "backwards": [-1, 2],
        "starts": [1, 0],
        "ends": [5, 4],
        "steps": [2, 1],
        "halves": [2, 2],
        "flat": [0, 0, -1],
        "in_rows": [0, 4, -1, 7],
        "in_groups": [0, 2, -1],
        "mixed": [0, 4, 7, -1],
        "sizes": [2, 4, 9, 5],
    }.items()
}
INPUTS = {"x": random(2, 4, 6, 7), "axes": np.int64([3, 2]), "parts": np.int64([2, 2])}
TOKENS = (
    "f = Reshape(a, flat) t = Transpose<perm=[0,2,1]>(f) r = Relu(t) u = MatMul(r, matrix) "
    "v = Transpose<perm=[0,2,1]>(u)"
)
GROUP_NORM = "g = Reshape(a, in_groups) i = InstanceNormalization(g, two, two) s = Shape(a) n = Reshape(i, s)"


def inner_transposes(nodes, opset=18, outputs="y"):
    """Of a network that goes from a convolution's result `a`, by `nodes`, to another's input `b`."""
    declared = ", ".join(f"float[] {name}" for name in outputs.split())
    body = f"a = Conv(x, w) {nodes} y = Conv(b, w)"
    text = f"g (float[n,4,h,7] x, int64[2] axes, int64[2] parts) => ({declared}) {{ {body} }}"
    return op_types(check(model(text, WEIGHTS, opset), INPUTS)).count("Transpose") - 2


@pytest.mark.parametrize(
    ("nodes", "opset"),
    [
        ("t = ConvTranspose<strides=[2,2]>(a, up) b = LeakyRelu(t)", 18),
        ("t = ConvTranspose<pads=[1,0,0,1]>(a, up) b = Add(t, a)", 18),
        ("b = Pad(a, pads, value)", 13),
        ('b = Pad<mode="reflect">(a, pads)', 18),
        ('b = Pad<mode="edge">(a, two_pads, , backwards)', 18),
        ("b = Pad<pads=[0,0,1,2,0,0,3,0], value=2.0>(a)", 10),
        ("b = Slice(a, starts, ends)", 18),
        ("b = Slice(a, starts, ends, backwards, steps)", 18),
        ("b = Slice(a, starts, parts, backwards)", 18),
        ("b = Slice<starts=[1], ends=[-1], axes=[2]>(a)", 9),
        ("p, q = Split<axis=1>(a, halves) r = Conv(q, half_w) s = Concat<axis=1>(q, p) b = Add(r, s)", 18),
        ("p, b = Split<axis=-1, num_outputs=2>(a)", 18),
        ("s = Shape(a) c = ConstantOfShape(s) t = ReduceSum<keepdims=0>(c) b = Add(a, t)", 18),
        (
            "s = Shape<start=1, end=-1>(a) c = ConstantOfShape(s) t = ReduceSum<keepdims=0>(c) b = Add(a, t)",
            18,
        ),
        ("b = Reshape(a, mixed)", 18),
        (f"{TOKENS} b = Reshape(v, in_rows)", 18),
        (f"{TOKENS} s = Shape(a) b = Reshape(v, s)", 18),
        ("b = InstanceNormalization<epsilon=0.1>(a, four, four)", 18),
        ("b = GroupNormalization<num_groups=2>(a, four, four)", 21),
        (f"{GROUP_NORM} b = Identity(n)", 18),
    ],
)
def test_the_layout_passes_through(nodes, opset):
    assert inner_transposes(nodes, opset) == 0


@pytest.mark.parametrize(
    ("nodes", "opset"),
    [
        ("b = Resize(a, , scales)", 18),
        ('b = Resize<mode="linear">(a, none, none, sizes)', 11),
        ('b = Resize<mode="linear", axes=[3,2]>(a, , two_scales)', 18),
        ('b = Resize<coordinate_transformation_mode="tf_crop_and_resize">(a, roi, , sizes)', 13),
        ("p = MaxPool<kernel_shape=[2,2]>(a) s = Shape(a) r = Resize(p, , , s) b = Add(r, a)", 18),
        ("b = Resize(a, scales)", 10),
        ('b = Upsample<mode="linear">(a, scales)', 9),
    ],
)
def test_the_layout_passes_through_a_resize(nodes, opset):
    assert inner_transposes(nodes, opset) == 0


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_a_pixel_shuffle_is_one_transpose(mode):
    assert inner_transposes(f'd = Conv(a, deep) b = DepthToSpace<blocksize=2, mode="{mode}">(d)') == 1


def test_a_last_resize_comes_after_the_transpose():
    data = model("g (float[2,4,6,7] x) => (float[] y) { a = Conv(x, w) y = Resize(a, , scales) }", WEIGHTS)
    assert op_types(check(data, {"x": INPUTS["x"]}))[-2:] == ["Transpose", "Resize"]


@pytest.mark.parametrize(
    ("nodes", "outputs", "count"),
    [
        ("b = Pad(a, two_pads, , axes)", "y", 2),
        ("b = Slice(a, starts, ends, axes)", "y", 2),
        ("p, q = Split<axis=1>(a, parts) b = Concat<axis=1>(q, p)", "y", 2),
        ("p, b = Split<axis=2, num_outputs=2>(a)", "y", 2),
        ("p, b = Split<axis=3, num_outputs=2>(a)", "y p", 1),
        ("b = Pad(a, pads)", "y b", 1),
        ("g = Reshape(a, in_groups) r = Softmax(g) s = Shape(a) b = Reshape(r, s)", "y", 2),
        (f"{GROUP_NORM} b = Identity(n)", "y i", 2),
        ("p, i = MaxPool<kernel_shape=[2,2]>(a) b = MaxUnpool<kernel_shape=[2,2]>(p, i)", "y", 2),
    ],
)
def test_a_near_miss_keeps_its_transposes(nodes, outputs, count):
    assert inner_transposes(nodes, outputs=outputs) == count


@pytest.mark.parametrize(
    ("nodes", "kernels"),
    [
        ("m = Mul(n, plane) p = Add(plane, m) b = Relu(p)", ["group_norm.channels_last+relu"]),
        ("r = Relu(n) b = Mul(r, plane)", ["group_norm.channels_last+relu", "mul"]),
        ("b = Add(n, a)", ["group_norm.channels_last", "add"]),
    ],
)
def test_a_group_norm_takes_in_what_follows(nodes, kernels):
    body = f"a = Conv(x, w) {GROUP_NORM} {nodes} y = Conv(b, w)"
    data = model(f"g (float[n,4,h,7] x) => (float[] y) {{ {body} }}", WEIGHTS)
    # Far from zero, and with a last block of pixels that is not whole.
    assert check_everywhere(data, {"x": random(3, 4, 501, 7) + 5}, tolerance=2e-5)[2:-2] == kernels


@pytest.mark.parametrize(("axis", "is_fused"), [(2, True), (1, False)])
def test_channels_are_normalized_along_a_line_of_open_length(axis, is_fused):
    mean = f"ReduceMean<axes=[{axis}]>"
    norm = (
        f"m = {mean}(a) d = Sub(a, m) q = Mul(d, d) v = {mean}(q) e = Add(v, value) s = Sqrt(e) y = Div(d, s)"
    )
    data = model(
        f"g (float[n,4,t] x) => (float[] y) {{ a = Conv(x, line) {norm} }}",
        WEIGHTS | {"line": random(4, 4, 1)},
        17,
    )
    assert ("group_norm.channels_last" in check_everywhere(data, {"x": random(2, 4, 150)})) == is_fused


@pytest.mark.parametrize("narrow", ["Cast<to=21>(t)", "QuantizeLinear<output_dtype=21>(t, one)"])
def test_a_transpose_does_not_sink_into_elements_narrower_than_a_byte(narrow):
    text = f"g (float[1,2,3,4] x) => (y) {{ t = Transpose<perm=[0,3,1,2]>(x) y = {narrow} }}"
    x = np.arange(24, dtype=np.float32).reshape(1, 2, 3, 4) % 16
    y = ferrule.Session(model(text, {"one": np.float32(1)}, opset=21)).run({"x": x})["y"]
    assert (y.dtype.name, y.astype(int).tolist()) == ("uint4", x.transpose(0, 3, 1, 2).tolist())
