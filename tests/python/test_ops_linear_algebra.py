"""Einsum and Det, against NumPy."""

import numpy as np
import pytest

import ferrule
from graphs import assert_same, check, model, random
from one_node import check_node, check_refused
from typed_arrays import FLOATS, INTEGERS, apply, assert_equal, assert_rounds_to, sample

EQUATIONS = [
    ("->", [()]),
    (",", [(), ()]),
    ("ij", [(2, 3)]),
    ("bA", [(2, 3)]),
    ("ijk->j", [(2, 3, 4)]),
    ("ii", [(3, 3)]),
    ("ijik->kij", [(3, 2, 3, 4)]),
    ("iii->i", [(3, 3, 3)]),
    ("ii->i", [(0, 0)]),
    ("i,i", [(4,), (4,)]),
    ("i,j->ji", [(4,), (3,)]),
    ("ij,j", [(3, 4), (4,)]),
    ("ij,ji->ij", [(3, 4), (4, 1)]),
    ("bhqd, bhkd -> bhqk", [(2, 3, 4, 5), (1, 3, 6, 5)]),
    ("abcd,dcef->fabe", [(2, 3, 4, 5), (5, 4, 2, 3)]),
    ("ij,jk", [(3, 1), (4, 2)]),
    ("ijk,jkl", [(3, 1, 5), (4, 1, 2)]),
    ("ij,jk", [(3, 0), (0, 2)]),
    ("aij,jk", [(0, 3, 2), (2, 2)]),
    ("xij,jky->ik", [(2, 3, 4), (4, 5, 6)]),
    ("ij,kl,jk,l->i", [(2, 3), (4, 5), (3, 4), (5,)]),
    ("bi,bi,bi->b", [(2, 3), (2, 3), (2, 3)]),
    ("...ii->...i", [(2, 3, 4, 4)]),
    ("i...", [(2, 3, 4)]),
    ("...i->...", [(4,)]),
    ("...ij,...jk", [(2, 1, 3, 4), (1, 5, 4, 2)]),
    ("i...j,j->i...", [(2, 3, 4, 5), (5,)]),
    ("i...,i...->...", [(2, 0, 1), (2, 1, 3)]),
]


def whole_numbers(shapes):
    return [np.asarray(np.round(3 * random(*shape, seed=i))) for i, shape in enumerate(shapes)]


def einsum(equation, names):
    return f'Einsum<equation="{equation}">({", ".join(names)})'


@pytest.mark.parametrize(("equation", "shapes"), [*EQUATIONS, ("i...j,...j", [(2, 3, 4, 5), (4, 5)])])
def test_einsum(equation, shapes):
    operands = whole_numbers(shapes)
    check_node(einsum(equation, "abcd"[: len(shapes)]), operands, np.einsum(equation, *operands))


@pytest.mark.parametrize(("equation", "shapes"), EQUATIONS)
def test_einsum_of_unknown_ranks(equation, shapes):
    operands = dict(zip("abcd", whole_numbers(shapes), strict=False))
    declared = ", ".join(f"float[] {name}" for name in operands)
    data = model(f"g ({declared}) => (y) {{ y = {einsum(equation, operands)} }}")
    check(data, operands, [np.einsum(equation, *operands.values())], tolerance=0)


def test_einsum_sums_an_ellipsis_that_the_output_lacks():
    (a,) = whole_numbers([(2, 3, 4)])
    check_node(einsum("...i->i", "a"), [a], a.sum((0, 1)))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_einsum_wraps_integers(dtype):
    operands = [sample(dtype, 2, 3, 4), sample(dtype, 4, 5), sample(dtype, 5)]
    equation = "aij,jk,k->ik"
    assert_equal(apply("Einsum", *operands, equation=equation), np.einsum(equation, *operands))


def test_einsum_does_not_round_between_operands():
    large, small = np.float16([300]), np.float16([2**-10])
    assert_equal(apply("Einsum", large, large, small, equation="i,i,i->"), np.float16(90000 / 1024))


@pytest.mark.parametrize(
    ("equation", "shapes", "message"),
    [
        ("ij,jk", [(2, 2)], "2 terms for 1 inputs"),
        ("ij", [(2,)], "does not fit its term"),
        ("i...j", [(2,)], "does not fit its term"),
        ("i.j", [(2, 2, 2)], "must be letters"),
        ("...i...", [(2,)], "must be letters"),
        ("i->i->i", [(2,)], "must be letters"),
        ("i->ii", [(2,)], "the label 'i' twice"),
        ("i->j", [(2,)], "which no input has"),
        ("ii", [(2, 3)], "(Einsum)|(Reshape)"),
        ("ij,ij->", [(2, 3), (3, 2)], "the label 'i' has the sizes|do not broadcast"),
    ],
)
def test_einsum_refusals(equation, shapes, message):
    operands = dict(zip("ab", whole_numbers(shapes), strict=False))
    for sizes in (str, lambda _: "?"):
        declared = ", ".join(f"float[{','.join(map(sizes, x.shape))}] {name}" for name, x in operands.items())
        data = model(f"g ({declared}) => (y) {{ y = {einsum(equation, operands)} }}")
        with pytest.raises(ferrule.Error, match=message):
            ferrule.Session(data).run(operands)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(1, 1), (2, 3, 4, 4), (3, 0, 0), (0, 2, 2)])
def test_det(dtype, shape):
    x = sample(dtype, *shape)
    assert_rounds_to(apply("Det", x), np.linalg.det(x.astype(np.float64)), dtype, scale=10)


@pytest.mark.parametrize("shape", [(250, 250), (3000, 5, 5)])
def test_det_on_threads(shape):
    x = sample(np.float64, *shape)
    assert_same(apply("Det", x), np.linalg.det(x), 1e-10)
    assert_equal(apply("Det", x, threads=3), apply("Det", x))


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        ([[0, 1], [1, 0]], -1),
        ([[1, 2], [2, 4]], 0),
        ([[0, 1], [np.nan, 1]], np.nan),
        (np.diag([2.0**900, 2.0**900, 2.0**-900]), 2.0**900),
    ],
)
def test_det_of_special_matrices(matrix, expected):
    assert_equal(apply("Det", np.float64(matrix)), np.float64(expected))


@pytest.mark.parametrize("shape", [(3,), (2, 3)])
def test_det_needs_square_matrices(shape):
    check_refused("Det(a)", [random(*shape)], "must hold square matrices")
