import ml_dtypes
import numpy as np
import pytest

from graphs import random, run_ort
from layer_checks import check_layer, check_layer_refused, node_model
from typed_arrays import FLOATS, apply, assert_equal, sample

EPSILON = 0.25
BF16 = ml_dtypes.bfloat16


def softmax(x, axis):
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def standardized(x, axes):
    x = x.astype("d")
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + EPSILON)


ROW_FUNCTIONS = {
    "Softmax<": softmax,
    "LogSoftmax<": lambda x, axis: np.log(softmax(x, axis)),
    "Hardmax<": lambda x, axis: np.moveaxis(np.eye(x.shape[axis])[x.argmax(axis)], -1, axis),
    "LpNormalization<p=1, ": lambda x, axis: x / np.abs(x).sum(axis, keepdims=True),
    "LpNormalization<": lambda x, axis: x / np.linalg.norm(x, axis=axis, keepdims=True),
}


@pytest.mark.parametrize("op", ROW_FUNCTIONS)
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("axis", [1, -1])
def test_a_function_of_rows(op, dtype, axis):
    x = sample(dtype, 2, 5, 67)
    check_layer(f"{op}axis={axis}>", [x], ROW_FUNCTIONS[op](x.astype("d"), axis).astype(dtype))
    check_layer(f"{op}axis={axis}>", [x[:, :0]], x[:, :0])


@pytest.mark.parametrize("op", ["Hardmax", "LpNormalization"])
def test_the_default_axis_before_opset_13(op):
    x = random(2, 3, 4)
    check_layer(op, [x], run_ort(*node_model(op, [x], 1, "constant", 11)), opset=11)


@pytest.mark.parametrize(("dtype", "gap"), [(np.float32, 30), (np.float64, 100)])
@pytest.mark.parametrize("length", [2, 37])
def test_log_softmax_keeps_a_tiny_log_probability(dtype, gap, length):
    x = np.array([-gap] * (length - 1) + [0], dtype)
    np.testing.assert_allclose(apply("LogSoftmax", x)[-1], -(length - 1) * np.exp(-gap), rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ties_zeros_and_values_that_are_not_finite(dtype):
    x = np.array([[0, 0, -np.inf], [1, np.nan, 2], [np.inf, 0, 0], [-np.inf] * 3], dtype)
    nans = [[np.nan] * 3] * 3
    check_layer("Softmax", [x], np.array([[0.5, 0.5, 0], *nans], dtype))
    check_layer("LogSoftmax", [x], np.array([[-np.log(2), -np.log(2), -np.inf], *nans], dtype))
    assert_equal(apply("Hardmax", x), np.eye(3, dtype=dtype)[[0, 1, 0, 0]])
    check_layer(
        "LpNormalization", [np.array([[0, 0], [3e30, 4e30]], dtype)], np.array([[0, 0], [0.6, 0.8]], dtype)
    )


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("stash_type", "stashed"), [(1, np.float32), (16, BF16)])
@pytest.mark.parametrize("scale_shape", [(3, 19), (19,), (2, 1, 1)])
def test_layer_normalization(dtype, stash_type, stashed, scale_shape):
    x, scale, bias = sample(dtype, 2, 3, 19), sample(dtype, *scale_shape), sample(dtype, 3, 1)
    y = standardized(x, (1, 2)) * scale.astype("d") + bias.astype("d")
    mean = x.astype("d").mean((1, 2), keepdims=True)
    factor = (x.astype("d").var((1, 2), keepdims=True) + EPSILON) ** -0.5
    op = f"LayerNormalization<axis=1, epsilon={EPSILON}, stash_type={stash_type}>"
    check_layer(op, [x, scale, bias], [y.astype(dtype), mean.astype(stashed), factor.astype(stashed)])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("scale_type", [np.float16, np.float32])
@pytest.mark.parametrize("axis", [1, -1])
def test_rms_normalization(dtype, scale_type, axis):
    x, scale = sample(dtype, 2, 3, 19), sample(scale_type, 19)
    wide = x.astype("d")
    y = wide / np.sqrt((wide**2).mean((1, 2) if axis == 1 else 2, keepdims=True) + EPSILON) * scale
    check_layer(f"RMSNormalization<axis={axis}, epsilon={EPSILON}>", [x, scale], y.astype(scale_type))


def test_a_stash_type_of_float64_avoids_overflow():
    x, ones = np.float32([[[3e30, -3e30]]]), np.float32([1])
    check_layer("RMSNormalization<stash_type=11>", [x, ones], np.sign(x))
    check_layer("GroupNormalization<num_groups=1, stash_type=11>", [x, ones, 0 * ones], np.sign(x))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(2, 6), (2, 6, 5), (1, 6, 50, 51), (0, 6, 2)])
@pytest.mark.parametrize(
    ("op", "opset", "groups", "scales"),
    [
        ("InstanceNormalization<", 22, 6, 6),
        ("GroupNormalization<num_groups=2, ", 18, 2, 2),
        ("GroupNormalization<num_groups=2, ", 21, 2, 6),
    ],
)
def test_group_normalization(dtype, shape, op, opset, groups, scales):
    # The ramp gives each block of a long group another mean.
    x = (random(*shape) + np.linspace(0, 9, np.prod(shape)).reshape(shape)).astype(dtype)
    scale, bias = sample(dtype, scales), sample(dtype, scales, seed=1)
    size = np.prod(shape[1:])
    y = standardized(x.reshape(-1, groups, size // groups), 2).reshape(-1, scales, size // scales)
    y = y * scale.astype("d")[:, None] + bias.astype("d")[:, None]
    check_layer(f"{op}epsilon={EPSILON}>", [x, scale, bias], y.reshape(shape).astype(dtype), opset)


def batch_norm_parameters(dtype, *shape):
    return [np.abs(sample(dtype, *shape, seed=seed)) for seed in range(4)]


@pytest.mark.parametrize(
    ("op", "opset", "shape", "features", "types"),
    [
        ("is_test=1", 6, (2, 3, 4), (3,), "ff"),
        ("spatial=0", 7, (2, 3, 4), (3, 4), "ff"),
        ("momentum=0.5", 9, (5,), (1,), "dd"),
        ("training_mode=0", 15, (0, 3, 4), (3,), "dd"),
        ("training_mode=0", 15, (2, 3), (3,), "df"),
        ("training_mode=0", 15, (2, 3, 4, 5), (3,), "ef"),
    ],
)
def test_batch_normalization_by_stored_statistics(op, opset, shape, features, types):
    x, parameters = sample(types[0], *shape), batch_norm_parameters(types[1], *features)
    aligned = features + (1,) * (len(shape) - 1 - len(features))
    scale, bias, mean, variance = (value.astype("d").reshape(aligned) for value in parameters)
    y = (x - mean) / np.sqrt(variance + EPSILON) * scale + bias
    check_layer(f"BatchNormalization<{op}, epsilon={EPSILON}>", [x, *parameters], y.astype(x.dtype), opset)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    ("op", "opset", "axes", "output_count"),
    [
        ("", 6, (0, 2), 1),
        ("spatial=0, ", 7, (0,), 5),
        ("", 9, (0, 2), 5),
        ("training_mode=1, ", 15, (0, 2), 3),
    ],
)
def test_batch_normalization_in_training(dtype, op, opset, axes, output_count):
    x = sample(dtype, 5, 3, 4)
    mean, variance = x.astype("d").mean(axes), x.astype("d").var(axes)
    parameters = batch_norm_parameters(dtype, *mean.shape)
    scale, bias, old_mean, old_variance = (value.astype("d") for value in parameters)
    y = standardized(x, axes) * scale.reshape(3, -1) + bias.reshape(3, -1)
    outputs = [y, 0.75 * old_mean + 0.25 * mean, 0.75 * old_variance + 0.25 * variance, mean, variance]
    expected = [value.astype(dtype) for value in outputs[:output_count]]
    check_layer(
        f"BatchNormalization<{op}momentum=0.75, epsilon={EPSILON}>", [x, *parameters], expected, opset
    )


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("attribute", "axes"), [("", (0, 2, 3)), (", axes=[-1]", 3), (", axes: ints=[]", None)]
)
def test_mean_variance_normalization(dtype, attribute, axes):
    x = sample(dtype, 2, 3, 4, 5)
    wide = x.astype("d")
    y = (wide - wide.mean(axes, keepdims=True)) / (wide.std(axes, keepdims=True) + EPSILON)
    check_layer(f"MeanVarianceNormalization<epsilon={EPSILON}{attribute}>", [x], y.astype(dtype))


X, THREE, FOUR = random(2, 4, 5), random(3), random(4)


@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        ("Hardmax<axis=3>", [X], "axis 3 is out of range"),
        ("LpNormalization<p=3>", [X], "'p' must be 1 or 2"),
        ("RMSNormalization", [X, FOUR], "do not broadcast"),
        ("RMSNormalization", [X.astype("i"), random(5)], "not implemented for int32"),
        ("RMSNormalization<stash_type=7>", [X, random(5)], "not a floating-point type"),
        ("InstanceNormalization", [X, FOUR, THREE], "input 2 must have the shape [4]"),
        ("InstanceNormalization", [FOUR, FOUR, FOUR], "needs a batch and a channel"),
        ("GroupNormalization<num_groups=3>", [X, FOUR, FOUR], "4 channels do not divide into 3 groups"),
        ("GroupNormalization<num_groups=0>", [X, FOUR, FOUR], "must be positive"),
        ("BatchNormalization<training_mode=1>", [X, random(1), FOUR, FOUR, FOUR], "must have the shape [4]"),
        ("MeanVarianceNormalization", [X], "axis 3 is out of range"),
    ],
)
def test_refusals(op, arguments, message):
    check_layer_refused(op, arguments, message)


def test_statistics_outside_training_are_refused():
    check_layer_refused("BatchNormalization", [X, FOUR, FOUR, FOUR, FOUR], "only in training mode", 3)
