"""What `ferrule.compile` writes is valid ONNX, and means what its source does."""

import re
from collections import defaultdict
from itertools import count, pairwise
from pathlib import Path

import numpy as np
import onnx
import pytest

import ferrule
from graphs import assert_same, model, random, run_ort
from node_cases import node_cases, plain
from random_blocks import BLOCKS
from random_graphs import generate
from test_standard import KNOWN_FAILURES


@pytest.fixture
def rewrite(tmp_path):
    """Compiles a model's bytes, and gives the result."""
    numbers = count()

    def run(data, inputs=None):
        source = tmp_path / f"{next(numbers)}.onnx"
        source.write_bytes(data)
        ferrule.compile(source, source.with_suffix(".out"), target="cpu", inputs=inputs or {})
        return onnx.load_from_string(source.with_suffix(".out").read_bytes())

    return run


def is_valid(proto):
    try:
        onnx.checker.check_model(proto, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def assert_means_the_same(written, data, inputs):
    onnx.checker.check_model(written, full_check=True)
    expected = ferrule.Session(data).run(inputs).values()
    for actual, wanted in zip(run_ort(written.SerializeToString(), inputs), expected, strict=True):
        assert_same(actual, wanted, 1e-4)


def parse(text):
    return onnx.parser.parse_model(text).SerializeToString()


def test_the_standards_cases(rewrite, request):
    cases = [case for case in node_cases() if case.is_counted and case.name not in KNOWN_FAILURES]
    for case in cases[:: request.config.getoption("compiled_case_step")]:
        names = [value.name for value in case.model.graph.input]
        inputs = dict(zip(names, map(plain, case.data_sets[0][0]), strict=True))
        written = rewrite(case.model.SerializeToString(), inputs)
        assert is_valid(written) or not is_valid(case.model), case.name
        assert written.ir_version == max(case.model.ir_version, 4), case.name
        session = ferrule.Session(written.SerializeToString())
        case.check(lambda inputs, session=session: list(session.run(inputs).values()))


@pytest.mark.parametrize("seed", range(30))
def test_random_graphs(rewrite, seed):
    data, feeds = generate(seed, BLOCKS)
    assert_means_the_same(rewrite(data, feeds[0]), data, feeds[1])


def test_the_declarations_survive(rewrite):
    source = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 15], producer_name: "me", producer_version: "2",
         domain: "org.example", model_version: 7, doc_string: "A model.",
         metadata_props: ["labels": "cat,dog"]>
        named (float[batch,?,2] x, float[2] scale = {2, 3}, int64[] unread) => (float[batch,time,2] y)
        { y = Mul(x, scale) }
    """)
    source.graph.doc_string = "A graph."
    source.graph.input[2].type.tensor_type.shape.dim.add().dim_param = "größe"
    written = rewrite(source.SerializeToString())
    for field in (
        "ir_version",
        "opset_import",
        "producer_name",
        "producer_version",
        "domain",
        "model_version",
        "doc_string",
    ):
        assert getattr(written, field) == getattr(source, field)
    assert (written.graph.name, written.graph.doc_string) == ("named", "A graph.")
    assert {value.name: value for value in written.graph.input} == {
        value.name: value for value in source.graph.input
    }
    assert written.graph.output == source.graph.output

    session = ferrule.Session(written.SerializeToString())
    assert session.info.metadata["labels"] == "cat,dog"
    inputs = {"x": np.ones((1, 1, 2), np.float32), "unread": np.zeros(1, np.int64)}
    assert session.run(inputs)["y"].tolist() == [[[2, 3]]]
    assert session.run({**inputs, "scale": np.float32([5, 6])})["y"].tolist() == [[[5, 6]]]


def test_initializers_of_old_files_stay_constants(rewrite):
    data = parse(
        '<ir_version: 3, opset_import: ["": 8]> '
        "g (float[2] x, float[2] w = {1, 2}) => (float[2] y) { y = Add(x, w) }"
    )
    written = rewrite(data)
    assert [value.name for value in written.graph.input] == ["x"]
    assert_means_the_same(written, data, {"x": random(2)})


def test_outputs_keep_their_names_when_their_nodes_go(rewrite):
    data = model("""g (float[2] x)
        => (float[2] x, float[2] copy, float[2] a, float[2] b, int64[1] c, int64[1] d) {
        copy = Identity(x)
        a = Relu(x)
        b = Relu(x)
        c = Shape(x)
        d = Shape(a)
    }""")
    written = rewrite(data)
    assert [value.name for value in written.graph.output] == ["x", "copy", "a", "b", "c", "d"]
    assert_means_the_same(written, data, {"x": random(2)})


NESTED = """g (float[1,32] x, bool flag, int64 n) => (float[1,32] y, float[?,1,32] all) {
    outer = Relu(x)
    y, all = Loop(n, "", x) <body = body (int64 i, bool go, float[1,32] state)
        => (bool again, float[1,32] next, float[1,32] row) {
        again = Identity(go)
        next = If(flag) <
            then_branch = yes () => (float[1,32] t) { p = MatMul(state, w) t = Add(p, outer) },
            else_branch = no () => (float[1,32] t) { p = MatMul(outer, w) t = Tanh(p) }>
        row = Identity(outer)
    }>
}"""


@pytest.mark.parametrize("flag", [False, True])
def test_subgraphs_share_outer_values_and_weights(rewrite, flag):
    weight = random(32, 32)
    data = model(NESTED, {"w": weight})
    written = rewrite(data)
    assert written.SerializeToString().count(weight.tobytes()) == 1
    assert_means_the_same(written, data, {"x": random(1, 32), "flag": np.array(flag), "n": np.array(3)})


def calling(body, function_opset, model_opset, main="y = f.F(x)"):
    return parse(f"""<ir_version: 8, opset_import: ["": {model_opset}, "f": 1]>
        g (float[2,1,3] x) => (float[] y) {{ {main} }}
        <domain: "f", opset_import: ["": {function_opset}]> F (x) => (y) {{ {body} }}""")


AXES = "axes = Constant<value_ints=[1]>() "


@pytest.mark.parametrize(
    ("body", "function_opset", "model_opset", "written_opset"),
    [
        ("y = Relu(x)", 14, 17, 17),
        ("y = Squeeze<axes=[1]>(x)", 11, 13, 13),
        (AXES + "y = Unsqueeze(x, axes)", 13, 12, 12),
        ("y = ReduceMean<axes=[2], keepdims=0>(x)", 13, 18, 18),
        (AXES + "y = ReduceMax<noop_with_empty_axes=1>(x, axes)", 18, 13, 13),
        ("y = ReduceMax<noop_with_empty_axes=1>(x)", 20, 13, 18),
        ("y = Softmax<axis=2>(x)", 11, 13, 13),
        ("y = Softmax(x)", 13, 11, 11),
        ("y = Softmax(x)", 11, 14, 12),
        ("y = Softmax<axis=0>(x)", 17, 11, 13),
        ("y = HardSwish(x)", 18, 11, 14),
        ("i = Cast<to=6, saturate=0>(x) r = Relu(i) y = Cast<to=1>(r)", 19, 13, 14),
        ("to = Constant<value_ints=[3,2]>() y = Reshape<allowzero=1>(x, to)", 14, 13, 13),
    ],
)
def test_a_functions_nodes_are_restated(rewrite, body, function_opset, model_opset, written_opset):
    data = calling(body, function_opset, model_opset)
    written = rewrite(data)
    assert {entry.domain: entry.version for entry in written.opset_import}[""] == written_opset
    assert_means_the_same(written, data, {"x": 5 * random(2, 1, 3)})


def test_nodes_that_share_no_opset_are_refused_by_name(rewrite):
    data = calling("y = Softmax(x)", 11, 14, main="h = HardSwish(x) [call] y = f.F(h)")
    with pytest.raises(
        ferrule.Error, match=r"'call/Softmax_0' \(Softmax\) is of opset 11 and cannot be written in opset 14"
    ):
        rewrite(data)


def test_every_change_of_the_standard_is_listed():
    text = (Path(__file__).parents[2] / "src/onnx/opset_changes.hpp").read_text()
    listed = {
        (name, int(version))
        for version, names in re.findall(r'\{(\d+),\s*((?:"[^"]*"\s*)+)\}', text)
        for name in re.findall(r"\w+", names)
    }
    # These have code of their own, or never reach the writer.
    listed |= {("Constant", 11), ("Constant", 12), ("Hardmax", 13), ("LogSoftmax", 13), ("Softmax", 13)}

    def form(schema):
        attributes = {
            name: value.default_value
            for name, value in schema.attributes.items()
            if name != "consumed_inputs"
        }
        return attributes, schema.min_input, schema.max_input, schema.max_output

    history = defaultdict(list)
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version):
        if schema.domain in ("", "ai.onnx.ml"):
            history[schema.name].append(schema)
    changes = {
        (name, schemas[0].since_version) for name, schemas in history.items() if schemas[0].since_version > 1
    }
    for name, schemas in history.items():
        changes |= {(name, new.since_version) for old, new in pairwise(schemas) if form(old) != form(new)}
    assert changes - listed == set()
