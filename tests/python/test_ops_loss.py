import numpy as np
import pytest

from graphs import random
from layer_checks import check_layer, check_layer_refused
from typed_arrays import FLOATS, sample

IGNORED = -7


def loss(log_probabilities, targets, weights, reduction):
    kept = targets != IGNORED
    classes = np.where(kept, targets, 0)
    weight = kept * (1.0 if weights is None else weights.astype("d")[classes])
    losses = -np.take_along_axis(log_probabilities, classes[:, None], 1)[:, 0] * weight
    return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / weight.sum()}[reduction]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize(
    ("shape", "index_type", "is_weighted"), [((9,), "i", False), ((3, 70, 50), "q", True)]
)
def test_losses(dtype, reduction, shape, index_type, is_weighted):
    x = sample(dtype, shape[0], 4, *shape[1:])
    targets = np.resize(np.array([3, 0, IGNORED, 1, 2, 2, 1], index_type), shape)
    weights = np.array([0.5, 1, 0.25, 2], dtype) if is_weighted else None
    attributes = f'<reduction="{reduction}", ignore_index={IGNORED}>'
    wide = x.astype("d")
    logs = wide - np.log(np.exp(wide).sum(1, keepdims=True))
    expected = [loss(logs, targets, weights, reduction).astype(dtype), logs.astype(dtype)]
    check_layer(f"SoftmaxCrossEntropyLoss{attributes}", [x, targets, weights], expected)
    expected = loss(-np.abs(wide), targets, weights, reduction).astype(dtype)
    check_layer(f"NegativeLogLikelihoodLoss{attributes}", [-np.abs(x), targets, weights], expected)


@pytest.mark.parametrize("op", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
@pytest.mark.parametrize(("reduction", "expected"), [("none", []), ("sum", 0), ("mean", np.nan)])
def test_no_samples(op, reduction, expected):
    check_layer(f'{op}<reduction="{reduction}">', [random(0, 3), np.int64([])], np.float32(expected))


def test_an_ignored_sample_is_not_read():
    x = np.float32([[-np.inf, np.nan], [-1, -2]])
    check_layer("NegativeLogLikelihoodLoss<ignore_index=0>", [x, np.int64([0, 1])], np.float32(2))


@pytest.mark.parametrize("op", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
@pytest.mark.parametrize(
    ("attributes", "arguments", "message"),
    [
        ("", [np.int64([0, 3])], "the target 3 is out of range for 3 classes"),
        ("", [np.int64([-1, 0])], "the target -1 is out of range"),
        ("", [np.int64([0])], "the targets must have the shape [2]"),
        ("", [random(2)], "must be int32 or int64"),
        ("", [np.int64([0, 1]), random(2)], "the weights must have the shape [3]"),
        ('<reduction="max">', [np.int64([0, 1])], "is none of"),
    ],
)
def test_refusals(op, attributes, arguments, message):
    check_layer_refused(op + attributes, [random(2, 3), *arguments], message)
