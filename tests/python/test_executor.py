"""Changing shapes, segments, branches and memory reuse."""

import numpy as np
import pytest

import ferrule
from graphs import assert_same, check, model, random, run_ort


def check_sequence(data, runs):
    """One session gives, for each of the inputs in turn, the bits of a fresh one and the values of ORT."""
    for optimize in (False, True):
        session = ferrule.Session(data, optimize=optimize)
        kept = [session.run(inputs) for inputs in runs]
        for inputs, outputs in zip(runs, kept, strict=True):
            fresh = ferrule.Session(data, optimize=optimize).run(inputs)
            for name, expected in zip(outputs, run_ort(data, inputs), strict=True):
                assert_same(outputs[name], fresh[name], tolerance=0)
                assert_same(outputs[name], expected)


ENCODER = model(
    """g (int64[batch,length] ids, float[batch,1,1,length] mask) => (float[] y)
    <int64[1] zero = {0}, int64[2] heads = {2, 8}> {
        length = Shape<start=1>(ids)  outer = Shape(ids)  split = Concat<axis=0>(outer, heads)
        words = Gather(table, ids)  places = Slice(table, zero, length)  x = Add(words, places)
        a = MatMul(x, w)  b = Reshape(a, split)
        q = Transpose<perm=[0,2,1,3]>(b)  k = Transpose<perm=[0,2,3,1]>(b)
        s = MatMul(q, k)  t = Add(s, mask)  p = Softmax(t)  o = MatMul(p, q)
        c = Transpose<perm=[0,2,1,3]>(o)  whole = Shape(x)  d = Reshape(c, whole)
        e = MatMul(d, w)  f = Add(e, x)  y = LayerNormalization(f, scale)
    }""",
    {"table": random(400, 16), "w": random(16, 16) / 8, "scale": random(16)},
)


def tokens(batch, length, seed=0):
    ids = np.random.default_rng(seed).integers(0, 400, (batch, length))
    return {"ids": ids, "mask": random(batch, 1, 1, length, seed=seed)}


def test_long_short_and_long_again():
    sizes = [(2, 300), (1, 3), (2, 300), (1, 1), (5, 40), (3, 390), (3, 390)]
    check_sequence(ENCODER, [tokens(*size, seed) for seed, size in enumerate(sizes)])


def test_steps_that_follow_from_shapes_are_not_part_of_a_run():
    session = ferrule.Session(ENCODER, optimize=False)
    ran = []
    session.run(tokens(1, 4), on_step=lambda event: ran.append(session.steps[event.step].op_type))
    assert [step.op_type for step in session.steps if step.shape_only] == [
        "Shape",
        "Shape",
        "Concat",
        "Shape",
    ]
    assert "MatMul" in ran
    assert not {"Shape", "Concat", "Reshape"} & set(ran)


@pytest.mark.parametrize("target", ["t = Identity(shape)", "t = Abs(shape)"], ids=["given", "computed"])
def test_equal_input_shapes_with_different_reshape_targets(target):
    data = model(
        f"""g (float[24] x, int64[2] shape) => (float[] y) {{
            a = Exp(x) {target} b = Reshape(a, t) y = Softmax(b)
        }}"""
    )
    check_sequence(
        data, [{"x": random(24), "shape": np.int64(s)} for s in ([2, 12], [8, 3], [2, 12], [24, 1])]
    )


def test_values_live_on_while_later_segments_outgrow_their_memory():
    data = model(
        """g (float[n] x) => (float[] y, int64[] where) <float zero = {0}, int64[1] rows = {0}> {
            early = Exp(x)  view = Unsqueeze(early, rows)  positive = Greater(x, zero)
            where = NonZero(positive)  column = Transpose(where)  picked = Gather(early, column)
            outer = Mul(picked, view)  big = Tanh(outer)  above = Greater(big, picked)
            again = NonZero(above)  count = Size(again)  number = Cast<to=1>(count)
            total = Add(big, number)  y = Add(total, view)
        }"""
    )
    sizes_and_shifts = [(5, 0), (5, 9), (900, 0), (5, -9), (900, 1), (7, 0)]
    check_sequence(data, [{"x": random(size) + shift} for size, shift in sizes_and_shifts])


def test_work_in_place_spares_what_is_still_needed():
    data = model(
        """g (float[n,3] x, float[m,3] z) => (float[] y, float[] kept) <int64[1] axis = {0}> {
            a = Neg(x)  v = Unsqueeze(a, axis)  b = Exp(a)  c = Add(b, v)  kept = Tanh(c)  d = Abs(kept)
            e = Neg(z)  f = Sub(d, e)  g = Mul(f, w)  h = Sum(f, g, f)  y = Neg(h)
        }""",
        {"w": random(3)},
    )
    runs = [
        {"x": random(n, 3), "z": random(m, 3, seed=1)} for n, m in [(4, 4), (1, 4), (4, 1), (1, 1), (4, 4)]
    ]
    check_sequence(data, runs)
    assert_same(runs[0]["x"], random(4, 3), tolerance=0)


def test_outputs_that_no_node_computes_are_copies():
    data = model("g (float[2] x) => (float[2] x, float[2] w, int64[1] s) { s = Shape(x) }", {"w": random(2)})
    x = random(2, seed=1)
    session = check(data, {"x": x}, [x, random(2), np.int64([2])])
    for output in session.run({"x": x}).values():
        output[...] = 0
    assert_same(session.run({"x": x})["w"], random(2))
    assert_same(x, random(2, seed=1))


BRANCHES = model(
    """g (bool outer, bool inner, float[n,4] x) => (float[] y) {
        folded = Neg(w)  early = Exp(x)
        chosen = If(outer) <
            then_branch = a () => (float[] r) {
                r = If(inner) <
                    then_branch = b () => (float[] s) { m = MatMul(early, folded) s = Relu(m) },
                    else_branch = c () => (float[] s) { s = Identity(x) }>
            },
            else_branch = d () => (float[] r) { r = Identity(folded) }>
        y = Concat<axis=0>(chosen, early)
    }""",
    {"w": random(4, 4)},
)


def test_nested_branches_with_changing_shapes():
    cases = [(True, True, 3), (False, True, 3), (True, False, 50), (True, True, 1), (False, False, 9)]
    check_sequence(
        BRANCHES, [{"outer": np.array(a), "inner": np.array(b), "x": random(n, 4)} for a, b, n in cases]
    )


def test_a_captured_constant_is_packed_and_fused_inside_its_branch():
    steps = ferrule.Session(BRANCHES).steps
    (layer,) = (step for step in steps if step.kernel == "gemm.packed+relu")
    assert steps[steps[layer.parent].parent].op_type == "If"


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("faulty", ["r = MatMul(x, x)", "r = Gather(w, far)"], ids=["shape", "value"])
def test_an_error_in_a_branch_is_raised_only_if_it_runs(faulty, optimize):
    data = model(
        f"""g (bool c, float[2,3] x) => (float[] y) <int64[1] far = {{9}}> {{
            y = If(c) <then_branch = a () => (float[] r) {{ {faulty} }},
                       else_branch = b () => (float[] r) {{ r = Neg(x) }}>
        }}""",
        {"w": random(2)},
    )
    session, x = ferrule.Session(data, optimize=optimize), random(2, 3)
    with pytest.raises(ferrule.Error, match=r"\(If\).*\((MatMul|Gather)\)"):
        session.run({"c": np.array(True), "x": x})
    assert_same(session.run({"c": np.array(False), "x": x})["y"], -x)


def test_a_session_recovers_from_a_failure_in_the_middle_of_a_reshape():
    session = ferrule.Session(ENCODER)
    before = session.run(tokens(2, 9))["y"]
    with pytest.raises(ferrule.Error, match="do not broadcast"):
        session.run(tokens(3, 20) | {"mask": random(3, 1, 1, 7)})
    assert_same(session.run(tokens(2, 9))["y"], before, tolerance=0)


def test_a_session_recovers_from_a_size_that_cannot_be_allocated():
    session = ferrule.Session(
        model("g (int64[1] n) => (float[] y) { z = ConstantOfShape(n) e = Exp(z) y = ReduceSum(e) }")
    )
    with pytest.raises(ferrule.Error) as error:
        session.run({"n": np.int64([2**50])})
    assert error.value.code == "out_of_memory"
    assert session.run({"n": np.int64([5])})["y"] == [5]


def test_declared_shapes_are_only_hints():
    data = model(
        """g (float[n] a, float[n] b) => (int64[1] s, float[] y) <float[1] t> {
            t = Neg(b)  s = Shape(t)  e = Expand(a, s)  y = ReduceSum(e) }"""
    )
    check(data, {"a": np.float32([2]), "b": random(5)}, [np.int64([5]), np.float32([10])])


def test_an_unknown_rank_costs_no_run():
    data = model(
        "g (float[] x) => (float[] y) { a = Conv(x, w) b = Relu(a) y = Softmax(b) }", {"w": random(3, 2, 2)}
    )
    check_sequence(data, [{"x": random(1, 2, 5)}, {"x": random(2, 2, 9)}])


@pytest.mark.parametrize("byte", [2, 255])
def test_any_byte_but_zero_is_true(byte):
    data = model(
        """g (bool c, float[1] x) => (float[] y, float[] number) {
            y = If(c) <then_branch = a () => (float[] r) { r = Abs(x) },
                       else_branch = b () => (float[] r) { r = Neg(x) }>
            number = Cast<to=1>(c)
        }"""
    )
    ones = np.ones(1, np.float32)
    check(data, {"c": np.array(byte, np.uint8).view(bool), "x": ones}, [ones, ones[0]])


def test_an_outputs_dimension_name_is_only_a_hint():
    data = model("g (float[n] x) => (int64[1,n] y) { y = NonZero(x) }")
    session = ferrule.Session(data, dimension_overrides={"n": 3})
    assert session.info.outputs[0].shape == (1, "n")
    with pytest.raises(ferrule.Error, match="prepare needs fixed shapes"):
        session.prepare()
