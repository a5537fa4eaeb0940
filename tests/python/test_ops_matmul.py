"""MatMul and Gemm beyond float32 matrices, which test_layers.py covers."""

import numpy as np
import pytest

from one_node import check_node, check_refused
from typed_arrays import HALF_FLOATS, apply, assert_equal, sample

WIDE_INTEGERS = [np.int32, np.int64, np.uint32, np.uint64]


def small(dtype, *shape):
    """Whole numbers whose products and sums are exact in every type."""
    return np.asarray(np.random.default_rng(shape).integers(0, 5, shape)).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float64, *WIDE_INTEGERS])
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((70, 300), (300, 131)),
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 3, 5), (5,)),
        ((2, 3, 5), (1, 1, 5, 2)),
        ((2, 1, 6, 5), (3, 5, 7)),
        ((2, 3, 0), (2, 0, 4)),
        ((0, 3), (3, 4)),
    ],
)
def test_matmul_is_exact_and_wraps(dtype, a, b):
    make = small if dtype is np.float64 else sample
    a, b = make(dtype, *a), make(dtype, *b)
    for threads in (1, 3):
        assert_equal(apply("MatMul", a, b, threads=threads), a @ b)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.uint64, *HALF_FLOATS])
@pytest.mark.parametrize(
    ("a", "c", "trans_a", "trans_b"),
    [
        ((3, 4), (3, 1), 0, 1),
        ((4, 3), (5,), 1, 0),
        ((4,), (), 1, 1),
        ((2, 3, 4), (2, 1, 5), 0, 0),
        ((2, 3, 4, 6), (6, 1), 1, 1),
        ((2, 0, 3), (3, 5), 1, 0),
    ],
)
def test_gemm_of_any_rank(dtype, a, c, trans_a, trans_b):
    a, c = small(dtype, *a), small(dtype, *c)
    left = a.swapaxes(-1, -2) if trans_a and a.ndim > 1 else a
    b = small(dtype, left.shape[-1], 5)
    expected = 2 * (left.astype(np.float64) @ b.astype(np.float64)) + 3 * c.astype(np.float64)
    call = f"Gemm<alpha=2.0, beta=3.0, transA={trans_a}, transB={trans_b}>(a, b, c)"
    check_node(call, [a, b.T.copy() if trans_b else b, c], expected.astype(dtype), opset=29)


@pytest.mark.parametrize("shape", [(4,), (3, 4), (2, 5, 4)])
def test_gemm_with_a_bias_keeps_its_rank_when_optimized(shape):
    a, b, c = small(np.float32, *shape), small(np.float32, 5, 4), small(np.float32, 5)
    check_node("Gemm<transB=1>(a, b, c)", [a, b, c], a @ b.T + c, opset=29)


@pytest.mark.parametrize(
    ("factors", "a", "c", "expected"),
    [
        ("alpha=1.0", 2**62 + 1, 2, 2**62 + 3),
        ("alpha=-4.0, beta=2.0", 2**62 + 1, 1, -2),
        ("alpha=0.5, beta=0.5", -3, -4, -3),
        ("alpha=2.5", 2**62, 0, 2**63 - 1),
    ],
)
def test_integer_gemm_with_factors(factors, a, c, expected):
    check_node(f"Gemm<{factors}>(a, b, c)", [[[a]], [[1]], c], np.array([[expected]]))


def test_a_beta_of_zero_leaves_c_unread():
    a = np.ones((1, 1))
    check_node("Gemm<beta=0.0>(a, b, c)", [a, a, a * np.nan], a)


def test_gemm_before_opset_7_broadcasts_only_if_asked():
    a, c = small(np.float32, 3, 3), small(np.float32, 3)
    check_node("Gemm<broadcast=1>(a, b, c)", [a, a, c], a @ a + c, opset=6)
    check_node("Gemm(a, b, c)", [a, a, a], a @ a + a, opset=6)
    check_refused("Gemm(a, b, c)", [a, a, c], "without 'broadcast'", opset=6)


@pytest.mark.parametrize(
    ("shapes", "opset", "message"),
    [
        ([(2, 3, 4), (4, 5), ()], 13, "input 0 must be a matrix"),
        ([(3, 4), (2, 4, 5), ()], 29, "input 1 must be a matrix"),
        ([(), (4, 5), ()], 29, "a scalar cannot be part"),
        ([(4,), (4, 5), (1, 5)], 29, "C does not broadcast"),
    ],
)
def test_gemm_refusals(shapes, opset, message):
    check_refused("Gemm(a, b, c)", [np.ones(shape) for shape in shapes], message, opset)
