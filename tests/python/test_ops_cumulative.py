"""CumProd and LogCumSumExp. What they share with CumSum is tested with the reductions."""

import numpy as np
import pytest

from graphs import random
from one_node import check_node, check_refused
from typed_arrays import FLOATS, apply, assert_equal, assert_rounds_to, sample

INF, NAN = np.inf, np.nan


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64, np.uint32, np.uint64])
@pytest.mark.parametrize("axis", [0, -1])
def test_cum_prod(axis, dtype):
    x = sample(dtype, 9, 7)
    assert_equal(apply("CumProd", x, axis, opset=26), np.cumprod(x, axis, dtype))


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [("exclusive=1", [1, 2, 6]), ("reverse=1", [24, 12, 4]), ("exclusive=1, reverse=1", [12, 4, 1])],
)
def test_cum_prod_directions(attributes, expected):
    check_node(f"CumProd<{attributes}>(a, b)", [np.float16([2, 3, 4]), 0], np.float16(expected), opset=26)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("shape", "axis"), [((50_000,), 0), ((3, 40, 5), 1), ((2, 9), -1), ((2, 0), 1)])
def test_log_cum_sum_exp(shape, axis, dtype):
    x = (random(*shape) + 1000).astype(dtype)
    exact = np.logaddexp.accumulate(x.astype(np.float64), axis)
    assert_rounds_to(apply("LogCumSumExp", x, axis=axis, opset=29), exact, dtype)


def test_log_cum_sum_exp_of_special_values():
    x = np.float32([-INF, -INF, 2, -INF, INF, INF, 0, NAN, INF])
    check_node("LogCumSumExp(a)", [x], np.float32([-INF, -INF, 2, 2, INF, INF, INF, NAN, NAN]), opset=29)


def test_log_cum_sum_exp_needs_its_axis():
    check_refused("LogCumSumExp(a)", [np.float32(1)], "out of range", opset=29)
