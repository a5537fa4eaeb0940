"""RNN, GRU and LSTM, against ONNX Runtime and, for what it lacks, against their own float32 results."""

import numpy as np
import onnx
import pytest

import ferrule
from graphs import assert_same, check, random, run_ort
from typed_arrays import HALF_FLOATS, onnx_type

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
INPUTS = ["X", "W", "R", "B", "lens", "h", "c", "P"]
WEIGHTS = ("W", "R", "B", "P")


def arguments(op, steps=5, batch=3, size=4, hidden=7, directions=2):
    """Every input that `op` has, but the lengths."""
    rows = GATES[op] * hidden
    arrays = {
        "X": random(steps, batch, size),
        "W": random(directions, rows, size, seed=1) / max(size, 1) ** 0.5,
        "R": random(directions, rows, hidden, seed=2) / hidden**0.5,
        "B": random(directions, 2 * rows),
        "h": random(directions, batch, hidden, seed=3),
    }
    if op == "LSTM":
        arrays |= {"c": random(directions, batch, hidden, seed=4), "P": random(directions, 3 * hidden)}
    return arrays


def layer(op, arrays, constants=WEIGHTS, outputs=None, **attributes):
    """A model of one node, whose inputs have symbolic sizes, and those inputs."""
    outputs = outputs or ["Y", "Y_h", "Y_c"][: 3 if op == "LSTM" else 2]
    inputs = {name: array for name, array in arrays.items() if name not in constants}
    names = [name if name in arrays else "" for name in INPUTS[: 8 if op == "LSTM" else 6]]
    attributes = {"direction": "bidirectional", "hidden_size": arrays["R"].shape[-1]} | attributes
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(op, names, outputs, **attributes)],
        "g",
        [
            onnx.helper.make_tensor_value_info(n, onnx_type(x.dtype), [None] * x.ndim)
            for n, x in inputs.items()
        ],
        [onnx.helper.make_empty_tensor_value_info(name) for name in outputs if name],
        [onnx.numpy_helper.from_array(array, name) for name, array in arrays.items() if name in constants],
    )
    proto = onnx.helper.make_model(graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", 22)])
    return proto.SerializeToString(), inputs


def run(data, inputs, **options):
    return list(ferrule.Session(data, **options).run(inputs).values())


@pytest.fixture(params=GATES)
def op(request):
    return request.param


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("constants", [WEIGHTS, ()])
@pytest.mark.parametrize("lengths", [None, [2, 0, 5, 1, 3], [0] * 5])
def test_directions_and_lengths(op, direction, constants, lengths):
    arrays = arguments(op, batch=5, hidden=37, directions=2 if direction == "bidirectional" else 1)
    if lengths:
        arrays["lens"] = np.int32(lengths)
    check(*layer(op, arrays, constants, direction=direction))


@pytest.mark.parametrize("steps", [1, 2])
def test_a_short_run_reads_its_weights_in_place(op, steps):
    check(*layer(op, arguments(op, steps=steps, batch=1, size=19, hidden=150), constants=()), intra_threads=2)


@pytest.mark.parametrize("outputs", [["Y"], ["", "Y_h"]])
def test_optional_inputs_and_outputs(op, outputs):
    arrays = {name: array for name, array in arguments(op).items() if name in ("X", "W", "R")}
    expected = run_ort(*layer(op, arrays))[len(outputs) - 1]
    check(*layer(op, arrays, outputs=outputs, hidden_size=None), [expected])


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"clip": 0.4}),
        ("RNN", {"clip": 0.4}),
        ("LSTM", {"input_forget": 1}),
        (
            "LSTM",
            {
                "activations": ["HardSigmoid", "Softsign", "LeakyRelu", "sigmoid", "ScaledTanh", "Affine"],
                "activation_alpha": [0.3, 0.1, 0.7, 0.5],
                "activation_beta": [0.4, 1.5, 0.2],
            },
        ),
    ],
)
def test_attributes(op, attributes):
    check(*layer(op, arguments(op), **attributes))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("Relu", lambda x: np.maximum(x, 0)),
        ("Tanh", np.tanh),
        ("Sigmoid", lambda x: (1 + np.tanh(x / 2)) / 2),
        ("Affine", lambda x: x),
        ("LeakyRelu", lambda x: np.where(x < 0, x * np.float32(0.01), x)),
        ("ThresholdedRelu", lambda x: np.where(x < 1, 0, x)),
        ("ScaledTanh", np.tanh),
        ("HardSigmoid", lambda x: np.clip(x * np.float32(0.2) + 0.5, 0, 1)),
        ("Elu", lambda x: np.where(x < 0, np.expm1(np.minimum(x, 0)), x)),
        ("Softsign", lambda x: x / (1 + np.abs(x))),
        ("Softplus", lambda x: np.logaddexp(x, 0)),
    ],
)
def test_activations_with_their_defaults(dtype, name, formula):
    x = np.array([-1000, -3, -0.5, 0, 0.5, 1, 3, 1000], dtype).reshape(1, 8, 1)
    arrays = {"X": x, "W": np.ones((1, 1, 1), dtype), "R": np.zeros((1, 1, 1), dtype)}
    # The standard's default names two for one direction as well.
    (_, y) = run(*layer("RNN", arrays, direction="forward", activations=[name, name]))
    np.testing.assert_allclose(y, formula(x), rtol=4 * np.finfo(dtype).eps, atol=np.finfo(dtype).eps)


def test_clip_bounds_the_input_of_every_activation():
    one = np.ones((1, 1, 1), np.float32)
    arrays = {
        "X": one,
        "W": np.full((1, 4, 1), 9, np.float32),
        "R": np.zeros((1, 4, 1), np.float32),
        "c": 8 * one,
    }
    gate = 1 / (1 + np.exp(-one))
    hidden = gate * np.tanh(one)
    check(*layer("LSTM", arrays, direction="forward", clip=1.0), [hidden[None], hidden, gate * 8 + hidden])


def test_batch_first_layout(op):
    arrays = arguments(op) | {"lens": np.int32([4, 5, 2])}
    y, *states = run_ort(*layer(op, arrays))
    swapped = {name: x.swapaxes(0, 1).copy() if name in ("X", "h", "c") else x for name, x in arrays.items()}
    check(*layer(op, swapped, layout=1), [y.transpose(2, 0, 1, 3), *(x.swapaxes(0, 1) for x in states)])


@pytest.mark.parametrize("dtype", [np.float64, *HALF_FLOATS])
def test_other_types(op, dtype):
    arrays = {name: x.astype(dtype) for name, x in arguments(op, hidden=70).items()}
    expected = run_ort(*layer(op, {name: x.astype(np.float32) for name, x in arrays.items()}))
    for actual, wanted in zip(run(*layer(op, arrays)), expected, strict=True):
        assert actual.dtype == dtype
        assert_same(actual.astype(np.float32), wanted, 1e-5 if dtype is np.float64 else 2**-8)


@pytest.mark.parametrize(("batch", "hidden"), [(1, 520), (3, 64), (21, 40), (7, 300)])
def test_threads_change_no_bit(op, batch, hidden):
    arrays = arguments(op, batch=batch, hidden=hidden)
    arrays["lens"] = np.int32(5 - np.arange(batch) % 4)
    data, inputs = layer(op, arrays)
    alone = run(data, inputs, intra_threads=1)
    assert_same(alone[0], run_ort(data, inputs)[0])
    for threads in (2, 5):
        np.testing.assert_equal(run(data, inputs, intra_threads=threads), alone)


@pytest.mark.parametrize("constants", [WEIGHTS, ()])
def test_empty_tensors(op, constants):
    y, *states = run(*layer(op, arguments(op, steps=0), constants))
    assert y.shape == (0, 2, 3, 7)
    np.testing.assert_array_equal(states, np.zeros((len(states), 2, 3, 7)))
    assert run(*layer(op, arguments(op, batch=0), constants))[0].shape == (5, 2, 0, 7)
    silent = arguments(op) | {"X": np.zeros((5, 3, 4), np.float32)}
    check(*layer(op, arguments(op, size=0), constants), run_ort(*layer(op, silent)))


@pytest.mark.parametrize(
    ("changed", "attributes", "message"),
    [
        ({"lens": np.int32([1, 6, 1])}, {}, "'sequence_lens' holds 6"),
        ({"lens": np.int32([1, -1, 1])}, {}, "'sequence_lens' holds -1"),
        ({"lens": np.int32([1, 1])}, {}, "'sequence_lens' must have the shape"),
        ({"lens": np.int64([1, 1, 1])}, {}, "'sequence_lens' must be int32"),
        ({"X": random(5, 3)}, {}, "'X' must have 3 dimensions"),
        ({"X": random(5, 3, 9)}, {}, "'W' must have the shape"),
        ({"R": random(2, 27, 7)}, {}, "'R' must have the shape"),
        ({"B": random(2, 28)}, {}, "'B' must have the shape"),
        ({"c": random(2, 4, 7)}, {}, "'initial_c' must have the shape"),
        ({"P": np.zeros((2, 21))}, {}, "'P' must be float32"),
        ({}, {"hidden_size": 8}, "'W' must have the shape"),
        ({}, {"direction": "both"}, "'direction' is 'both'"),
        ({}, {"activations": ["Tanh"] * 3}, "must name 6 functions"),
        ({}, {"activations": ["Gelu"] * 6}, "'Gelu' is not an activation"),
        ({}, {"clip": -1.0}, "'clip' must be 0 or more"),
    ],
)
def test_refusals(changed, attributes, message):
    with pytest.raises(ferrule.Error, match=message):
        run(*layer("LSTM", arguments("LSTM") | changed, **attributes))
