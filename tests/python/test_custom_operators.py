"""Operators that are written in Python."""

import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx.parser
import pytest

import ferrule
from ferrule import CustomOperator, ValueType
from graphs import assert_same, check, random

X = random(2, 3)
UNARY = "g (float[n,3] x) => (float[n,3] y)"


def parse(graph, functions="", version=1):
    imports = f'opset_import: ["": 21, "my": {version}]'
    functions = functions and f'<domain: "my", {imports}> {functions}'
    return onnx.parser.parse_model(f"<ir_version: 10, {imports}> {graph} {functions}").SerializeToString()


SINGLE = parse(UNARY + "{ [mine] y = my.Op(x) }")


def like_input(inputs, attributes):
    return inputs[0]


def double(inputs, attributes):
    return inputs[0] * 2


def load(data=SINGLE, rule=like_input, kernel=double, **options):
    return ferrule.Session(data, custom_operators=[CustomOperator("my", "Op", rule, kernel)], **options)


def raising(exception):
    def function(inputs, attributes):
        raise exception

    return function


@pytest.mark.parametrize(
    ("body", "functions", "expected"),
    [
        ("a = Neg(x) b = my.Op(a) y = Add(a, b)", "", -3 * X),
        ("y = my.Twice(x)", "Twice (a) => (c) { b = my.Op(a) c = my.Op(b) }", 4 * X),
        ("y = my.Op(x)", "Op (a) => (b) { b = Neg(a) }", 2 * X),
        (
            """c = Constant<value = bool {1}>()
            y = If(c) <then_branch = t () => (a) { a = my.Op(x) },
                       else_branch = e () => (b) { b = Neg(x) }>""",
            "",
            2 * X,
        ),
        (
            """n = Constant<value_int = 3>()
            y = Loop(n, "", x) <body = b (int64 i, bool c, float[] a) => (c, b) { b = my.Op(a) }>""",
            "",
            8 * X,
        ),
    ],
    ids=["between others", "in a function", "in place of a function", "in a branch", "in a loop"],
)
def test_a_node_may_stand_anywhere(body, functions, expected):
    operators = [CustomOperator("my", "Op", like_input, double)]
    check(parse(f"{UNARY} {{ {body} }}", functions), {"x": X}, [expected], custom_operators=operators)


@pytest.mark.parametrize(
    ("name", "body", "expected"),
    [
        (
            "Relu",
            "w = Constant<value = float[3,3] {1,0,0,0,1,0,0,0,1}>() a = MatMul(x, w) y = Relu(a)",
            2 * X,
        ),
        ("Sigmoid", "a = Sigmoid(x) y = Mul(x, a)", 2 * X * X),
        ("Identity", "a = Identity(x) y = Neg(a)", -2 * X),
        ("Transpose", "a = Transpose(x) y = Transpose(a)", 4 * X),
        ("Loop", "y = Loop(x)", 2 * X),
    ],
)
def test_a_replaced_operator_is_not_optimized_as_the_built_in_one(name, body, expected):
    operators = [CustomOperator("", name, like_input, double)]
    check(parse(f"{UNARY} {{ {body} }}"), {"x": X}, [expected], custom_operators=operators)


def test_nodes_are_neither_folded_nor_merged():
    counter = iter(range(1, 9))
    data = parse("g () => (y) { c = Constant<value_int = 1>() a = my.Op(c) b = my.Op(c) y = Add(a, b) }")
    session = load(data, kernel=lambda *_: next(counter))
    assert [session.run({})["y"] for _ in range(2)] == [3, 7]


@pytest.mark.parametrize(
    ("declared", "x"),
    [
        ("float16[n]", np.float16([1, 2])),
        ("bfloat16[n]", np.array([1, 2], ml_dtypes.bfloat16)),
        ("int4[n]", np.array([1, -2, 3], ml_dtypes.int4)),
        ("string[n]", np.array(["a", "é"], object)),
        ("bool[n]", np.array([True, False])),
        ("float[n]", np.float32([])),
    ],
)
def test_every_type_reaches_the_kernel_as_it_is(declared, x):
    def reverse(inputs, attributes):
        assert inputs[0].dtype == x.dtype
        return inputs[0][::-1]

    y = load(parse(f"g ({declared} x) => (y) {{ y = my.Op(x) }}"), kernel=reverse).run({"x": x})["y"]
    assert (y.dtype, y.tolist()) == (x.dtype, x[::-1].tolist())


def test_attributes_and_omitted_inputs_and_outputs():
    def kernel(inputs, attributes):
        assert inputs[1] is None
        assert attributes.pop("t").tolist() == [5]
        assert attributes == {"i": 1, "f": 0.5, "s": "é", "ii": [1, 2], "ff": [0.25], "ss": ["a"]}
        return None, inputs[2], None

    def rule(inputs, attributes):
        assert inputs[1] is None
        return [inputs[0]] * 3

    given = 'i = 1, f = 0.5, s = "é", ii = [1, 2], ff = [0.25], ss = ["a"], t = int64[1] {5}'
    session = load(parse(f'{UNARY} {{ "", y = my.Op<{given}>(x, "", x) }}'), rule, kernel)
    for _ in range(2):
        assert_same(session.run({"x": X})["y"], X)


@pytest.mark.parametrize(("version", "factor"), [(2, 2), (4, 2), (5, 5), (9, 5)])
def test_a_node_gets_the_latest_version_that_its_model_allows(version, factor):
    operators = [CustomOperator("my", "Op", like_input, lambda x, _, n=n: x[0] * n, since=n) for n in (5, 2)]
    data = parse(UNARY + "{ y = my.Op(x) }", version=version)
    check(data, {"x": X}, [X * factor], custom_operators=operators)


def test_an_operator_that_is_too_new_does_not_apply():
    operators = [CustomOperator(*name, like_input, double, 22) for name in (("my", "Op"), ("ai.onnx", "Neg"))]
    check(parse(UNARY + "{ y = Neg(x) }"), {"x": X}, [-X], custom_operators=operators)
    with pytest.raises(ferrule.Error, match="my::Op needs opset 22; this model imports 1"):
        ferrule.Session(SINGLE, custom_operators=operators)


def test_names_of_sizes_pass_through_the_rule():
    seen = []

    def rule(inputs, attributes):
        seen.append([value.shape for value in inputs])
        return ValueType(dtype="float32", shape=(inputs[1].shape[0], np.int64(2), None))

    data = parse("g (float[n] a, float[n] b) => (y) { y = my.Op(a, b, a) }")
    session = load(data, rule, lambda x, _: np.zeros((len(x[1]), 2, 1), np.float32))
    assert seen[-1] == [("n",), ("n#2",), ("n",)]
    assert session.steps[0].outputs == ["float32[n,2,?]"]
    seen.clear()
    for size in (3, 3, 4):
        assert session.run({"a": random(1), "b": random(size)})["y"].shape == (size, 2, 1)
    assert seen == [[(1,), (3,), (1,)], [(1,), (4,), (1,)]]


@pytest.mark.parametrize("shape", [None, (None,)])
def test_a_size_may_depend_on_the_data(shape):
    data = parse("g (float[n] x) => (y) { a = my.Op(x) y = Neg(a) }")
    session = load(data, lambda x, _: ValueType(dtype=x[0].dtype, shape=shape), lambda x, _: x[0][x[0] > 0])
    for x, y in (([1, -1, 2], [-1, -2]), ([-1, -1, 5], [-5]), ([0, 0, 0], [])):
        assert session.run({"x": x})["y"].tolist() == y


def test_a_kernel_may_keep_and_change_its_arrays():
    kept = []

    def kernel(inputs, attributes):
        inputs[0] += 1
        kept.append(inputs[0])
        return inputs[0]

    session = load(parse(UNARY + "{ a = Neg(x) y = my.Op(a) }"), kernel=kernel)
    y = session.run({"x": X})["y"]
    session.run({"x": 2 * X})
    del session
    assert_same(kept[0], 1 - X)
    assert not np.shares_memory(y, kept[0])


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (X.astype(float), r"gave float64\[2,3\] for output 0, but its shape rule said float32\[2,3\]"),
        (X.T, r"gave float32\[3,2\]"),
        (None, "gave nothing"),
        ([X, X], "returned 2 values, and the shape rule 1"),
        ({"y": X}, "output 0 holds a 'dict' object"),
    ],
)
def test_a_wrong_result_is_refused(result, words):
    with pytest.raises(ferrule.Error, match=f"node 'mine'.*{words}") as raised:
        load(kernel=lambda *_: result).run({"x": X})
    assert raised.value.code == "provider_failure"


def test_a_rule_must_keep_what_it_said_during_the_load():
    def rule(inputs, attributes):
        return inputs[0] if inputs[0].shape[0] == "n" else ValueType(dtype=np.float32, shape=(1, 3))

    with pytest.raises(ferrule.Error, match=r"said float32\[2,3\] while the model loaded"):
        load(rule=rule, kernel=lambda x, _: x[0][:1]).run({"x": X})


@pytest.mark.parametrize(
    ("result", "words"),
    [
        ([], "it has 1 outputs, but its shape rule gave types for 0"),
        ((np.float32, (2, 3)), "must return a ferrule.ValueType"),
        (ValueType(dtype=None, shape=()), "with an element type"),
        (ValueType(dtype="datetime64", shape=()), "ONNX has no type 'datetime64'"),
        (ValueType(dtype=np.float32, shape=(-1,)), "no negative size"),
        (ValueType(dtype=np.float32, shape=(1,) * 17), "at most 16"),
        (ValueType(dtype=np.float32, shape=(1.5,)), "not 1.5"),
        (ValueType(dtype=np.float32, shape=3), "TypeError"),
    ],
)
def test_a_wrong_type_from_the_rule_is_refused(result, words):
    with pytest.raises(ferrule.Error, match=f"node 'mine'.*{words}"):
        load(rule=lambda *_: result)


@pytest.mark.parametrize(("part", "code"), [("rule", "invalid_model"), ("kernel", "invalid_argument")])
def test_an_exception_is_the_cause_of_the_error(part, code):
    cause = ValueError("too {odd}")
    with pytest.raises(
        ferrule.Error, match=f"node 'mine' .*{part} failed: ValueError: too {{odd}}"
    ) as raised:
        load(**{part: raising(cause)}).run({"x": X})
    assert (raised.value.code, raised.value.__cause__) == (code, cause)
    with pytest.raises(KeyboardInterrupt):
        load(**{part: raising(KeyboardInterrupt())}).run({"x": X})


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("s = SequenceConstruct(x) y = my.Op(s)", "takes only tensors"),
        ("y = my.Op<body = b () => (a) { a = Neg(x) }>(x)", "'body', which is a graph"),
        ("y = my.Op<t: type_proto = float[2]>(x)", "'t', which is a type"),
        ("a = my.Other(x) y = my.Op(a)", "my::Other is not implemented"),
    ],
)
def test_a_node_that_the_operator_cannot_serve(body, words):
    with pytest.raises(ferrule.Error, match=words):
        load(parse(f"{UNARY} {{ {body} }}"), rule=raising(SystemExit()))


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ([("", "Op", 1), ("ai.onnx", "Op", 1)], "given twice"),
        ([("my", "", 1)], "has no type"),
        ([("my", "Op", 0)], "below 1"),
        ([("ai.ferrule", "Linear", 1)], "reserved"),
    ],
)
def test_a_wrong_list_is_refused(names, words):
    operators = [CustomOperator(domain, name, like_input, double, since) for domain, name, since in names]
    with pytest.raises(ferrule.Error, match=words):
        ferrule.Session(SINGLE, custom_operators=operators)


def test_wrong_python_types_are_refused():
    with pytest.raises(TypeError, match="kernel must be a function"):
        CustomOperator("my", "Op", like_input, None)
    with pytest.raises(TypeError, match=r"list of ferrule\.CustomOperator"):
        ferrule.Session(SINGLE, custom_operators=[double])


def test_threads_and_nested_sessions():
    inner = load()
    session = load(kernel=lambda x, _: inner.run({"x": x[0]})["y"])
    inputs = [random(size % 5, 3) for size in range(60)]
    with ThreadPoolExecutor(4) as pool:
        for x, outputs in zip(inputs, pool.map(lambda x: session.run({"x": x}), inputs), strict=True):
            assert_same(outputs["y"], 2 * x)


def test_python_exits_cleanly_while_daemon_threads_run():
    program = f"""
import ferrule, threading, time
def kernel(inputs, attributes):
    time.sleep(0.001)
    return inputs[0]
operator = ferrule.CustomOperator("my", "Op", lambda inputs, _: inputs[0], kernel)
def work(data):
    session = ferrule.Session(data, custom_operators=[operator])
    while True:
        session.run({{"x": [[1, 2, 3]]}})
for data in {[SINGLE, parse(UNARY + "{ y = Neg(x) }")] * 2}:
    threading.Thread(target=work, args=[data], daemon=True).start()
time.sleep(0.2)
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)


def test_functions_live_as_long_as_needed_and_no_longer():
    class Owner:
        def kernel(self, inputs, attributes):
            return inputs[0] + 1

    owner = Owner()
    owner.session = load(kernel=owner.kernel, dimension_overrides={"n": 1})
    prepared = owner.prepared = owner.session.prepare()
    watched = weakref.ref(owner)
    del owner.session, owner
    gc.collect()
    prepared.run()
    assert prepared.outputs["y"].tolist() == [[1, 1, 1]]
    watched().session = load(kernel=watched().kernel)
    del prepared
    gc.collect()
    assert watched() is None


def test_inspect_takes_the_operators(tmp_path):
    path = tmp_path / "m.onnx"
    path.write_bytes(parse("g (float[n,3] x) => (y) { a = my.Op(x) b = Transpose(a) y = MatMul(a, b) }"))
    assert "my::Op" in ferrule.inspect(path).refusal
    summary = ferrule.inspect(path, custom_operators=[CustomOperator("my", "Op", like_input, double)])
    assert (summary.refusal, summary.flops, summary.operators["my::Op"]) == (None, 6, 1)
